#include "dist/mpi/module.h"

#include <mpi.h>

#include <array>
#include <stdexcept>
#include <string>
#include <vector>

#define TRAINER_MPI(function, ...) check(function(__VA_ARGS__), #function)

namespace trainer {
namespace {

constexpr int kTag = 0;

bool initialised_here = false;
void (*before_finalize)() = nullptr;

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(status, text.data(), &length);
  throw std::runtime_error(std::string(call) + " failed: " + text.data());
}

bool ask(int (*question)(int*)) {
  int answer = 0;
  check(question(&answer), "asking for MPI's state");
  return answer != 0;
}

bool is_complete(MPI_Request& request) {
  int complete = 0;
  TRAINER_MPI(MPI_Test, &request, &complete, MPI_STATUS_IGNORE);
  return complete != 0;
}

/// On a communicator of its own, so that the program's messages and error handler are left alone.
class MpiWires final : public Wires {
 public:
  explicit MpiWires(int count) : sends_(count), receives_(count, MPI_REQUEST_NULL) {
    TRAINER_MPI(MPI_Comm_idup, MPI_COMM_WORLD, &all_, &connecting_);
  }

  bool is_connected() override {
    if (!is_complete(connecting_)) return false;
    TRAINER_MPI(MPI_Comm_set_errhandler, all_, MPI_ERRORS_RETURN);
    return true;
  }

  void send(int rank, std::span<const std::byte> message) override {
    MPI_Request& request = sends_[rank].emplace_back(MPI_REQUEST_NULL);
    TRAINER_MPI(MPI_Isend, message.data(), static_cast<int>(message.size()), MPI_BYTE, rank, kTag, all_, &request);
  }

  bool has_sent(int rank) override {
    std::vector<MPI_Request>& requests = sends_[rank];
    while (!requests.empty() && is_complete(requests.back())) requests.pop_back();
    return requests.empty();
  }

  int64_t next_size(int rank) override {
    int has_come = 0;
    int bytes = -1;
    MPI_Status status;
    TRAINER_MPI(MPI_Iprobe, rank, kTag, all_, &has_come, &status);
    if (has_come != 0) TRAINER_MPI(MPI_Get_count, &status, MPI_BYTE, &bytes);
    return bytes;
  }

  void receive(int rank, std::span<std::byte> message) override {
    TRAINER_MPI(MPI_Irecv, message.data(), static_cast<int>(message.size()), MPI_BYTE, rank, kTag, all_,
                &receives_[rank]);
  }

  bool has_received(int rank) override { return is_complete(receives_[rank]); }

 private:
  MPI_Comm all_ = MPI_COMM_NULL;
  MPI_Request connecting_ = MPI_REQUEST_NULL;
  std::vector<std::vector<MPI_Request>> sends_;
  std::vector<MPI_Request> receives_;
};

int on_attribute_deleted(MPI_Comm /*self*/, int /*key*/, void* /*value*/, void* /*state*/) {
  before_finalize();
  return MPI_SUCCESS;
}

Wires* start(int rank, int count, void (*at_finalize)()) {
  if (ask(MPI_Finalized)) throw std::runtime_error("the program has called MPI_Finalize. Call it after training");
  if (!ask(MPI_Initialized)) {
    int provided = 0;
    TRAINER_MPI(MPI_Init_thread, nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
    initialised_here = true;
    TRAINER_MPI(MPI_Comm_set_errhandler, MPI_COMM_WORLD, MPI_ERRORS_RETURN);
  }
  int own_rank = 0;
  int own_count = 0;
  TRAINER_MPI(MPI_Comm_rank, MPI_COMM_WORLD, &own_rank);
  TRAINER_MPI(MPI_Comm_size, MPI_COMM_WORLD, &own_count);
  if (own_rank != rank || own_count != count) {
    throw std::runtime_error("the launcher started " + std::to_string(count) + " processes, but MPI sees " +
                             std::to_string(own_count) + ". Use the mpirun of the MPI that libtrainer was built with");
  }
  // MPI_Finalize first deletes the attributes of MPI_COMM_SELF, while messages still work.
  before_finalize = at_finalize;
  int key = 0;
  TRAINER_MPI(MPI_Comm_create_keyval, MPI_COMM_NULL_COPY_FN, on_attribute_deleted, &key, nullptr);
  TRAINER_MPI(MPI_Comm_set_attr, MPI_COMM_SELF, key, nullptr);
  return new MpiWires(count);
}

void finish() {
  if (initialised_here) MPI_Finalize();  // The process is ending, whatever this returns.
}

#define TRAINER_TEXT_OF(number) #number
#define TRAINER_DOTTED(major, minor) TRAINER_TEXT_OF(major) "." TRAINER_TEXT_OF(minor)
#if defined(OPEN_MPI)
constexpr const char* kBuiltWith = "Open MPI " TRAINER_DOTTED(OMPI_MAJOR_VERSION, OMPI_MINOR_VERSION);
#elif defined(MPICH_VERSION)
constexpr const char* kBuiltWith = "MPICH " MPICH_VERSION;
#else
constexpr const char* kBuiltWith = "MPI " TRAINER_DOTTED(MPI_VERSION, MPI_SUBVERSION);
#endif

std::string loaded() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> letters{};
  int length = 0;
  TRAINER_MPI(MPI_Get_library_version, letters.data(), &length);
  const std::string text = letters.data();
  return text.substr(0, text.find_first_of(",\n"));
}

}  // namespace

// NOLINTNEXTLINE(readability-identifier-naming): a C symbol.
extern "C" const MpiModule trainer_mpi_module{TRAINER_VERSION, start, finish, kBuiltWith, loaded};

}  // namespace trainer
