#pragma once

#include <mutex>
#include <span>

#include "dist/mpi/module.h"
#include "dist/waiting.h"

namespace trainer {

/// All traffic between processes. In a round each sends one message to every other, headed by the round's purpose. So
/// all see the same purposes and failures, and all throw the same RoundFailed or none does, and they stay in step.
///
/// MPI sees only buffers that lie here and are never freed, so a round can be given up at any moment. After a time
/// limit has passed or a process has exited, every later round throws.
class Rounds {
 public:
  class Message {
   public:
    void append(std::span<const std::byte> bytes);

   private:
    friend class Rounds;
    std::span<std::byte> resize(size_t bytes);
    std::span<std::byte> all() { return {memory_.data(), size_}; }

    std::vector<std::byte> memory_;  // It only grows.
    size_t size_ = 0;
  };
  using Writer = FunctionRef<void(int rank, Message& message)>;

  static Rounds& instance();

  /// Sends what `write` appends for each other rank. The first round starts MPI.
  void begin(std::string_view purpose, Seconds time_limit, Writer write);
  /// Moves the round on, and says whether it is over.
  bool poll();
  void wait();
  /// What that rank sent in the last round, until the next one is polled.
  std::span<std::byte> received(int rank);

  /// A whole round that makes the others throw.
  void report_failure(std::string_view reason, Seconds time_limit);

 private:
  enum class Kind : uint32_t { Round, Failure, GivenUp, Exit };
  struct Header {
    Kind kind;
    uint32_t text_bytes;
  };
  struct Peer {
    int rank;
    enum class Inbox : uint8_t { Empty, Filling, Full } state = Inbox::Empty;
    Message inbox = {};
    Message outbox = {};

    Header header() const;
    std::string_view text() const;
  };

  Rounds() = default;
  static void write_header(Message& message, Kind kind, std::string_view text);
  void begin(Kind kind, std::string_view text, Seconds time_limit, Writer write);
  void connect(Seconds time_limit);
  /// Runs `body` with the lock, unless contact is lost. A failure of MPI loses it.
  void in_contact(FunctionRef<void()> body);
  bool fetch(Peer& peer);
  void judge() const;
  [[noreturn]] void give_up(const std::string& reason);
  [[noreturn]] void stall(const std::string& reason);
  [[noreturn]] void lose_contact(const std::string& reason);
  void tell_all(Message& message, Kind kind, std::string_view text);
  /// Tells the others that this process is ending. True once all have said the same, so that MPI can be finalised.
  bool say_goodbye(int status) noexcept;

  std::mutex mutex_;  // Against a thread that calls exit.
  Wires* wires_ = nullptr;
  int rank_ = 0;
  int process_id_ = 0;
  std::vector<Peer> peers_;

  bool is_open_ = false;
  Kind kind_ = Kind::Round;
  std::string purpose_;
  Seconds time_limit_{};
  Deadline deadline_;

  std::string lost_;            // Why there are no more rounds.
  bool peer_is_stuck_ = false;  // So nothing may wait for all of them.
  std::atomic<bool> has_said_goodbye_ = false;
  Message giving_up_;
  Message goodbye_;
};

}  // namespace trainer
