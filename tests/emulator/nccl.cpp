// NCCL's non-blocking communicators, groups, sends and receives. All the ranks of a process must be served in one
// group. Between processes, a message is a file, and a thread keeps the streams moving while one is due.
#include <nccl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <thread>

#include "tests/emulator/vendor.h"

using namespace emulator::detail;

namespace {

// A communicator answers "in progress" this many times before a group takes effect.
constexpr int kPollsBeforeProgress = 1;

/// The messages from one rank to another, by their number.
struct Address {
  std::string clique;
  int from;
  int to;
  std::int64_t number;

  std::string path() const {
    return clique + "-" + std::to_string(from) + "-" + std::to_string(to) + "-" + std::to_string(number);
  }
};

struct Transfer {
  bool is_send;
  char* memory;
  std::size_t bytes;
  ncclComm* comm;
  int peer;
  cudaStream_t stream;
  Address address = {};
};

struct Group {
  std::vector<ncclComm*> starting;
  std::vector<Transfer> transfers;
  int polls = 0;
};

thread_local int group_depth = 0;
thread_local Group open_group;

}  // namespace

struct ncclComm {  // NOLINT(readability-identifier-naming): NVIDIA's header names it.
  std::string clique;
  int ranks;
  int rank;
  int device;
  std::vector<std::int64_t> sent = std::vector<std::int64_t>(ranks);
  std::vector<std::int64_t> received = std::vector<std::int64_t>(ranks);
  std::shared_ptr<Group> pending = {};
  ncclResult_t error = ncclSuccess;
  bool is_aborted = false;
};

namespace {

// Never freed, so that queued work may outlive an abort.
auto& comms() {
  static auto& all = *new std::deque<ncclComm>;
  return all;
}

ncclComm& checked(ncclComm_t comm) {
  const bool exists = std::ranges::any_of(comms(), [&](const ncclComm& known) { return &known == comm; });
  if (!exists || comm->is_aborted) fail("an NCCL communicator was never created, or is already aborted");
  return *comm;
}

const ncclComm* in_this_process(const std::string& clique, int rank) {
  const auto found =
      std::ranges::find_if(comms(), [&](auto& comm) { return comm.clique == clique && comm.rank == rank; });
  return found == comms().end() ? nullptr : &*found;
}

auto& local_mail() {
  static auto& mail = *new std::map<std::string, std::string>;
  return mail;
}

void post(const Address& address, std::string bytes) {
  if (in_this_process(address.clique, address.to) != nullptr) {
    local_mail()[address.path()] = std::move(bytes);
  } else {
    std::ofstream(address.path() + ".part", std::ios::binary) << bytes;
    std::filesystem::rename(address.path() + ".part", address.path());
  }
}

bool has_come(const Address& address) {
  return local_mail().contains(address.path()) || std::filesystem::exists(address.path());
}

std::string collect(const Address& address) {
  if (auto letter = local_mail().extract(address.path())) return std::move(letter.mapped());
  std::string bytes(std::filesystem::file_size(address.path()), '\0');
  std::ifstream(address.path(), std::ios::binary).read(bytes.data(), std::ssize(bytes));
  std::filesystem::remove(address.path());
  return bytes;
}

/// Every rank tells every other its device, in a message numbered -1. False until all have.
bool finish_starting(const std::vector<ncclComm*>& starting) {
  for (const ncclComm* comm : starting) {
    for (int peer = 0; peer < comm->ranks; ++peer) {
      if (!has_come({comm->clique, peer, comm->rank, -1})) return false;
    }
  }
  for (ncclComm* comm : starting) {
    std::set<std::string> devices;
    for (int peer = 0; peer < comm->ranks; ++peer) devices.insert(collect({comm->clique, peer, comm->rank, -1}));
    if (std::ssize(devices) != comm->ranks) comm->error = ncclInvalidUsage;
  }
  return true;
}

/// Another process may be waiting for this work, while this host has no reason to.
void keep_moving(const Frontier& frontier) {
  std::thread([frontier] {
    while (true) {
      {
        const std::lock_guard lock(state().mutex);
        const bool is_reached = advance(frontier);
        state().stall_released.notify_all();
        if (is_reached) return;
      }
      usleep(200);
    }
  }).detach();
}

Work sending(const std::vector<Transfer>& sends) {
  Work work{Work::Kind::Exchange, [sends](bool corrupt) {
              for (const Transfer& send : sends) {
                std::string bytes(send.memory, send.bytes);
                if (std::exchange(corrupt, false)) bytes.back() ^= 0x10;
                post(send.address, std::move(bytes));
              }
            }};
  for (const Transfer& send : sends) work.pointers.push_back(send.memory);
  return work;
}

Work receiving(const ncclComm* comm, const std::vector<Transfer>& receives, bool stalls) {
  Work work{Work::Kind::Fill, [comm, receives](bool /*corrupt*/) {
              if (comm->is_aborted) return;
              for (const Transfer& receive : receives) {
                const std::string bytes = collect(receive.address);
                if (bytes.size() != receive.bytes) fail("ncclSend and ncclRecv differ in their counts");
                std::memcpy(receive.memory, bytes.data(), bytes.size());
              }
            }};
  work.can_run = [comm, receives, stalls] {
    return comm->is_aborted ||
           (!stalls && std::ranges::all_of(receives, [](const Transfer& one) { return has_come(one.address); }));
  };
  for (const Transfer& receive : receives) work.pointers.push_back(receive.memory);
  return work;
}

/// Each rank sends once its stream has got there, and receives once all the ranks of this process have sent.
void queue_transfers(std::vector<Transfer>& transfers) {
  struct Part {
    cudaStream_t stream;
    std::vector<Transfer> sends = {};
    std::vector<Transfer> receives = {};
  };
  std::map<int, std::pair<ncclComm*, Part>> parts;
  std::map<std::string, int> unpaired;
  bool leaves_process = false;
  for (Transfer& transfer : transfers) {
    ncclComm& comm = *transfer.comm;
    Part& part = parts.try_emplace(comm.rank, &comm, Part{transfer.stream}).first->second.second;
    if (part.stream != transfer.stream) fail("a communicator with several streams in one group is not emulated");
    transfer.address = transfer.is_send
                           ? Address{comm.clique, comm.rank, transfer.peer, comm.sent[transfer.peer]++}
                           : Address{comm.clique, transfer.peer, comm.rank, comm.received[transfer.peer]++};
    (transfer.is_send ? part.sends : part.receives).push_back(transfer);
    if (in_this_process(comm.clique, transfer.peer) == nullptr) {
      leaves_process = true;
    } else {
      unpaired[transfer.address.path()] += transfer.is_send ? 1 : -1;
    }
  }
  for (const auto& [path, balance] : unpaired) {
    if (balance != 0) fail("an ncclSend or ncclRecv has no partner in its group, and would hang on hardware");
  }
  Frontier sent;
  for (const auto& [rank, entry] : parts) {
    enqueue(entry.second.stream, sending(entry.second.sends));
    merge(sent, stream_frontier(entry.second.stream));
  }
  Frontier received;
  for (const auto& [rank, entry] : parts) {
    const auto& [comm, part] = entry;
    if (strikes(emulator::Fault::FailedExchange)) comm->error = ncclRemoteError;
    merge(stream_frontier(part.stream), sent);
    const bool stalls = strikes(emulator::Fault::StalledExchange) || comm->error != ncclSuccess;
    enqueue(part.stream, receiving(comm, part.receives, stalls));
    merge(received, stream_frontier(part.stream));
  }
  if (leaves_process) keep_moving(received);
}

/// NCCL sets the device for itself, so the current one need not be healthy.
ncclResult_t nccl_api(const std::function<ncclResult_t()>& body) {
  const std::lock_guard lock(state().mutex);
  try {
    return body();
  } catch (const cudaError_t&) {
    return ncclUnhandledCudaError;
  } catch (const ncclResult_t& result) {
    return result;
  }
}

ncclResult_t add_transfer(const Transfer& transfer, ncclDataType_t type) {
  return nccl_api([&] {
    const ncclComm& comm = checked(transfer.comm);
    if (group_depth == 0 || type != ncclUint8) fail("only transfers of ncclUint8 within a group are emulated");
    if (comm.pending) fail("an NCCL communicator was used while its state was ncclInProgress");
    expect(comm.error == ncclSuccess, comm.error);
    expect(transfer.peer >= 0 && transfer.peer < comm.ranks, ncclInvalidArgument);
    if (stream_device(transfer.stream) != comm.device) fail("an NCCL communicator and its stream do not agree");
    if (is_capturing(transfer.stream)) fail("an NCCL transfer was captured in a graph, where it can deadlock");
    require_reachable(transfer.memory, transfer.bytes, 1, comm.device, "the buffer of ncclSend or ncclRecv");
    open_group.transfers.push_back(transfer);
    return ncclSuccess;
  });
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's header names the parameters.

ncclResult_t ncclGetVersion(int* version) {
  const std::int64_t chosen = emulator::settings().nccl_version;
  *version = chosen < 0 ? NCCL_VERSION_CODE : static_cast<int>(chosen);
  return ncclSuccess;
}

const char* ncclGetErrorString(ncclResult_t result) {
  return result == ncclInvalidUsage ? "invalid usage" : result == ncclRemoteError ? "remote error" : "another error";
}

const char* ncclGetLastError(ncclComm_t /*comm*/) { return ""; }

ncclResult_t ncclGetUniqueId(ncclUniqueId* uniqueId) {
  *uniqueId = {};
  ("emulated-nccl-" + std::to_string(getpid()) + "-" + std::to_string(std::random_device()()))
      .copy(uniqueId->internal, sizeof uniqueId->internal - 1);
  return ncclSuccess;
}

ncclResult_t ncclCommInitRankConfig(ncclComm_t* comm, int nranks, ncclUniqueId commId, int rank, ncclConfig_t* config) {
  return nccl_api([&] {
    constexpr ncclConfig_t kInitial = NCCL_CONFIG_INITIALIZER;
    expect(comm != nullptr && rank >= 0 && rank < nranks, ncclInvalidArgument);
    expect(config == nullptr || config->magic == kInitial.magic, ncclInvalidArgument);
    if (group_depth == 0 || config == nullptr || config->blocking != 0) {
      fail("only non-blocking NCCL communicators that start within a group are emulated");
    }
    forbid_during_capture();
    const std::string clique = std::filesystem::temp_directory_path() / std::string(commId.internal);
    expect(in_this_process(clique, rank) == nullptr, ncclInvalidUsage);
    *comm = &comms().emplace_back(ncclComm{clique, nranks, rank, current_device()});
    open_group.starting.push_back(*comm);
    return ncclSuccess;
  });
}

ncclResult_t ncclGroupStart() {
  ++group_depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return nccl_api([] {
    expect(group_depth > 0, ncclInvalidUsage);
    if (--group_depth > 0) return ncclSuccess;
    const auto group = std::make_shared<Group>(std::exchange(open_group, {}));
    expect(group->starting.empty() || group->transfers.empty(), ncclInvalidUsage);
    for (ncclComm* comm : group->starting) {
      comm->pending = group;
      for (int peer = 0; peer < comm->ranks; ++peer) {
        post({comm->clique, comm->rank, peer, -1}, std::to_string(comm->device));
      }
    }
    for (const Transfer& transfer : group->transfers) transfer.comm->pending = group;
    return group.use_count() > 1 ? ncclInProgress : ncclSuccess;
  });
}

ncclResult_t ncclCommGetAsyncError(ncclComm_t comm, ncclResult_t* asyncError) {
  return nccl_api([&] {
    const std::shared_ptr<Group> group = checked(comm).pending;
    if (group && ++group->polls > kPollsBeforeProgress && finish_starting(group->starting)) {
      for (ncclComm& other : comms()) {
        if (other.pending == group) other.pending.reset();
      }
      queue_transfers(group->transfers);
    }
    *asyncError = comm->pending ? ncclInProgress : comm->error;
    return ncclSuccess;
  });
}

ncclResult_t ncclSend(const void* sendbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_transfer({true, static_cast<char*>(const_cast<void*>(sendbuff)), count, comm, peer, stream}, datatype);
}

ncclResult_t ncclRecv(void* recvbuff, size_t count, ncclDataType_t datatype, int peer, ncclComm_t comm,
                      cudaStream_t stream) {
  return add_transfer({false, static_cast<char*>(recvbuff), count, comm, peer, stream}, datatype);
}

ncclResult_t ncclCommAbort(ncclComm_t comm) {
  return nccl_api([&] {
    checked(comm).is_aborted = true;
    state().stall_released.notify_all();
    return ncclSuccess;
  });
}

// NOLINTEND(readability-identifier-naming)
