#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

// MPI lies behind a library of its own, so that a program starts on a machine without it.

namespace trainer {

/// Messages between processes, which arrive in the order in which they were sent. No call waits, and one thread calls
/// at a time. A failure is a std::runtime_error.
class Wires {
 public:
  virtual ~Wires() = default;

  /// The other calls need this to have been true.
  virtual bool is_connected() = 0;

  /// The bytes must stay until `has_sent`.
  virtual void send(int rank, std::span<const std::byte> message) = 0;
  virtual bool has_sent(int rank) = 0;

  /// The size of the next message from that rank, or -1 if none has come.
  virtual int64_t next_size(int rank) = 0;
  /// Starts to take it. The bytes must stay until `has_received`.
  virtual void receive(int rank, std::span<std::byte> message) = 0;
  virtual bool has_received(int rank) = 0;
};

/// What libtrainer_mpi.so exports, as `trainer_mpi_module`.
struct MpiModule {
  const char* version;
  /// Initialises MPI unless the program has, which waits for the other processes. `at_finalize` is called at the start
  /// of MPI_Finalize, whoever calls that. The result is never destroyed.
  Wires* (*start)(int rank, int count, void (*at_finalize)());
  /// Finalises MPI if `start` initialised it. For the thread that called `start`.
  void (*finish)();
  /// The names and versions of the MPI that the build saw, and of the one that is loaded. They do not start it.
  const char* built_with;
  std::string (*loaded)();
};

}  // namespace trainer
