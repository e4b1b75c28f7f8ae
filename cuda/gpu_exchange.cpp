#include "cuda/gpu_exchange.h"

#include <map>
#include <optional>
#include <sstream>

#include "core/cuda_loader.h"
#include "core/fail.h"
#include "cuda/kernels/add_in_order.h"
#include "cuda/watchdog.h"
#include "dist/rounds.h"
#include "dist/slices.h"
#include "trainer/process.h"

// A sum is queued only when every replica of every process has arrived at it. One thread then queues it for all the
// GPUs of its process while it holds their locks, so that no allocation or wait can come between two GPUs' halves of a
// transfer. It runs in each GPU's second stream, between events that order it with the first.

namespace trainer::cuda {
namespace {

using Transfer = Clique::Transfer;
using ReplicaCounts = std::vector<int>;

constexpr const char* kWhat = "a sum over replicas";

/// The replicas of this process on one GPU.
struct Member {
  CudaBackend* gpu;
  int first_local;
  int replicas;
  Event summed = {};
  std::vector<std::byte*> terms = {};  // Where each replica's slice of the present sum lies, or will.
};

class GpuExchange final : public Exchange {
 public:
  /// `counts` has the replicas of each NCCL rank.
  GpuExchange(const Placement& placement, std::vector<Member> members, ReplicaCounts counts, int first_rank,
              Clique* clique, bool loops_back)
      : placement_(placement),
        members_(std::move(members)),
        counts_(std::move(counts)),
        replicas_(replica_count(placement)),
        first_rank_(first_rank),
        clique_(clique),
        loops_back_(loops_back),
        posts_(placement.devices.size()) {
    for (Member& member : members_) {
      gpus_.push_back(member.gpu);
      member.gpu->beside(kWhat, [&] {
        member.summed = make_event();
        for (Posts& posts : std::span(posts_).subspan(member.first_local, member.replicas)) {
          posts.member = &member;
          for (Event& event : posts.events) event = make_event();
        }
      });
    }
    std::ranges::sort(gpus_, {}, &CudaBackend::index);  // The one order in which locks are taken.
    if (clique_ != nullptr) watchdog_.emplace(gpus_, *clique_, placement.time_limit);
  }

  int64_t scratch_bytes(int64_t bytes) const override {
    int64_t places = 0;
    for (const Member& member : members_) {
      places = std::max(places, divide_up(loops_back_ ? replicas_ : replicas_ - member.replicas, member.replicas));
    }
    const int64_t whole = std::min(bytes, most_bytes_sent_whole(replicas_));
    return places * round_up(std::max(whole, slice_of({0, bytes}, 0, std::ssize(counts_)).size()), kAlignment);
  }

  void prepare(int local, int64_t index) override {
    posts_[local].member->gpu->mark_compute(posts_[local].event(index));
  }

  void publish(int local) override {
    posts_[local].member->gpu->hold_compute_until(posts_[local].member->summed.get());
  }

  bool work(const Meeting& meeting, int64_t stage) override {
    if (stage == 0 && placement_.counts.size() > 1) {
      describe(meeting.sums[0], purpose_);
      Rounds::instance().begin(purpose_, placement_.time_limit, [](int /*rank*/, Rounds::Message& /*message*/) {});
      return false;
    }
    if (meeting.bytes() > 0 && (replicas_ > 1 || loops_back_)) queue_sum(meeting);
    return true;
  }

  // The others have been told that this process has arrived, and are queueing their part.
  void wind_up(const Meeting& meeting) override { work(meeting, 1); }

 private:
  /// Marks the end of the work that each of a replica's sums follows. An event that is used again too soon only makes
  /// an earlier sum start later.
  struct Posts {
    const Member* member = nullptr;
    std::array<Event, 16> events;

    cudaEvent_t event(int64_t index) const { return events[index % events.size()].get(); }
  };

  void queue_sum(const Meeting& meeting) {
    if (watchdog_) watchdog_->make_room();
    std::array<std::unique_lock<std::recursive_mutex>, kMaxGpus> locks;
    for (size_t gpu = 0; gpu < gpus_.size(); ++gpu) locks[gpu] = gpus_[gpu]->lock();
    for (const Posts& posts : posts_) {
      posts.member->gpu->beside(
          kWhat, [&] { TRAINER_CUDA(cudaStreamWaitEvent, context().stream, posts.event(meeting.index), 0); });
    }
    const auto queue = [&] {
      const bool is_whole = counts_.size() == 1 || meeting.bytes() <= most_bytes_sent_whole(replicas_);
      exchange_terms(meeting, is_whole);
      add_terms(meeting, is_whole);
      if (!is_whole) exchange_totals(meeting);
    };
    watchdog_ ? watchdog_->follow(meeting.sums[0].purpose, queue) : queue();
    for (const Member& member : members_) {
      member.gpu->beside(kWhat, [&] { TRAINER_CUDA(cudaEventRecord, member.summed.get(), context().stream); });
    }
  }

  ByteRange slice(const Meeting& meeting, int rank, bool is_whole = false) const {
    const ByteRange all{0, meeting.bytes()};
    return is_whole ? all : slice_of(all, rank, std::ssize(counts_));
  }

  int rank_of(const Member& member) const { return first_rank_ + static_cast<int>(&member - members_.data()); }

  static std::span<std::byte* const> values_of(const Member& member, const Meeting& meeting) {
    return std::span(meeting.values).subspan(member.first_local, member.replicas);
  }

  void list(Transfer::Kind kind, const Member& member, int peer, std::span<std::byte> bytes) {
    if (!bytes.empty())
      transfers_.push_back({kind, rank_of(member) - first_rank_, peer, bytes, member.gpu->second_stream()});
  }

  void exchange_terms(const Meeting& meeting, bool is_whole) {
    transfers_.clear();
    for (Member& member : members_) {
      const ByteRange own = slice(meeting, rank_of(member), is_whole);
      int64_t received = 0;
      member.terms.clear();
      for (int peer = 0; peer < std::ssize(counts_); ++peer) {
        if (peer == rank_of(member) && !loops_back_) {
          for (std::byte* values : values_of(member, meeting)) member.terms.push_back(values + own.begin);
          continue;
        }
        for (std::byte* values : values_of(member, meeting)) {
          list(Transfer::Kind::Send, member, peer, slice(meeting, peer, is_whole).of(values));
        }
        // What comes is dealt out over the scratch memory of this GPU's replicas.
        for (int replica = 0; replica < counts_[peer]; ++replica, ++received) {
          std::byte* scratch = meeting.sums[member.first_local + received % member.replicas].scratch;
          member.terms.push_back(scratch + received / member.replicas * round_up(own.size(), kAlignment));
          list(Transfer::Kind::Receive, member, peer, {member.terms.back(), static_cast<size_t>(own.size())});
        }
      }
    }
    if (!transfers_.empty()) clique_->queue(transfers_, placement_.time_limit);
  }

  void add_terms(const Meeting& meeting, bool is_whole) {
    for (const Member& member : members_) {
      const ByteRange own = slice(meeting, rank_of(member), is_whole);
      const std::array first_slice{meeting.values[member.first_local] + own.begin};
      const std::span<std::byte* const> targets = is_whole ? values_of(member, meeting) : first_slice;
      member.gpu->beside(kWhat, [&] { queue_addition({member.terms, targets, 0, own.size(), meeting.sums[0].dtype}); });
    }
  }

  /// Between the first replicas of the GPUs, from which the others then copy.
  void exchange_totals(const Meeting& meeting) {
    transfers_.clear();
    for (const Member& member : members_) {
      std::byte* values = meeting.values[member.first_local];
      for (int peer = 0; peer < std::ssize(counts_); ++peer) {
        if (peer == rank_of(member)) continue;
        list(Transfer::Kind::Send, member, peer, slice(meeting, rank_of(member)).of(values));
        list(Transfer::Kind::Receive, member, peer, slice(meeting, peer).of(values));
      }
    }
    clique_->queue(transfers_, placement_.time_limit);
    for (const Member& member : members_) {
      const std::span<std::byte* const> values = values_of(member, meeting);
      member.gpu->beside(kWhat, [&] {
        queue_addition({values.first(1), values.subspan(1), 0, meeting.bytes(), meeting.sums[0].dtype});
      });
    }
  }

  Placement placement_;
  std::vector<Member> members_;
  ReplicaCounts counts_;
  int replicas_;
  int first_rank_;
  Clique* clique_;  // Null with one GPU.
  bool loops_back_;
  std::vector<Posts> posts_;
  std::vector<CudaBackend*> gpus_;
  std::string purpose_;
  std::vector<Transfer> transfers_;
  std::optional<Watchdog> watchdog_;
};

/// What `body` returns in each process. If it fails in one, all throw.
std::vector<std::string> together(const Placement& placement, const char* purpose, FunctionRef<std::string()> body) {
  if (placement.counts.size() == 1) return {body()};
  std::string outcome;
  try {
    outcome = "+" + body();
  } catch (const Error& error) {
    outcome = fmt::format("-rank {}: {}", process_rank(), error.what());
  }
  std::vector<std::string> all = share_among(placement, purpose, outcome);
  for (std::string& text : all) {
    if (text.starts_with('-')) throw DeviceError(text.substr(1));
    text.erase(0, 1);
  }
  return all;
}

/// NCCL takes seconds to start, and ending it waits for the other processes. So a clique lasts as long as the process,
/// and serves every later placement on the same GPUs.
Clique& clique_for(const Placement& placement, const std::string& key, const std::vector<int>& gpus, int first_rank,
                   int ranks) {
  static std::mutex mutex;
  static auto* const cliques = new std::map<std::string, Clique*>;
  const std::lock_guard lock(mutex);
  if (cliques->contains(key)) return *cliques->at(key);
  const std::string id = together(placement, "loading NCCL", [&] {
    Clique::check_library();
    return first_rank == 0 ? Clique::make_id() : "";
  })[0];
  std::unique_ptr<Clique> clique;
  try {
    together(placement, "the start of NCCL", [&] {
      clique = std::make_unique<Clique>(id, gpus, first_rank, ranks, placement.time_limit);
      return "";
    });
  } catch (const DeviceError& error) {
    if (clique != nullptr) clique->abort();
    if (placement.counts.size() == 1) throw;
    fail<DeviceError>("{} Two processes cannot share a GPU, so launch no more on a machine than it has GPUs.",
                      error.what());
  }
  return *((*cliques)[key] = clique.release());
}

}  // namespace

std::unique_ptr<Exchange> make_exchange(const Placement& placement) {
  std::vector<Member> members;
  std::vector<int> gpus;
  const std::vector<std::string> layouts = together(placement, "the start of the GPUs", [&] {
    for (int local = 0; local < std::ssize(placement.devices); ++local) {
      const int index = placement.devices[local].index;
      if (gpus.empty() || gpus.back() != index) {
        members.push_back({&static_cast<CudaBackend&>(cuda_backend(index)), local, 0});
        gpus.push_back(index);
      }
      ++members.back().replicas;
    }
    std::string layout;
    for (const Member& member : members) layout += fmt::format("{} {} ", member.gpu->index(), member.replicas);
    return layout;
  });

  ReplicaCounts counts;
  std::string key;
  int first_rank = 0;
  for (int process = 0; process < std::ssize(layouts); ++process) {
    if (process == process_rank()) first_rank = static_cast<int>(counts.size());
    std::istringstream layout(layouts[process]);
    for (int index = 0, replicas = 0; layout >> index >> replicas; counts.push_back(replicas)) {
      key += fmt::format("{}:{} ", process, index);
    }
  }
  // It lets a machine with one GPU test NCCL.
  const bool loops_back = counts.size() == 1 && is_switched_on("TRAINER_NCCL_LOOPBACK");
  const int ranks = static_cast<int>(counts.size());
  Clique* clique = ranks > 1 || loops_back ? &clique_for(placement, key, gpus, first_rank, ranks) : nullptr;
  return std::make_unique<GpuExchange>(placement, std::move(members), std::move(counts), first_rank, clique,
                                       loops_back);
}

}  // namespace trainer::cuda
