#include "dist/mpi_exchange.h"

#include "dist/add_in_order.h"
#include "dist/rounds.h"
#include "dist/slices.h"
#include "trainer/process.h"

// A buffer goes through in chunks that stay in the cache: one round for the terms of each, and one for its totals.

namespace trainer {
namespace {

constexpr int64_t kSliceBytes = 256 << 10;

class MpiExchange final : public Exchange {
 public:
  explicit MpiExchange(const Placement& placement)
      : counts_(placement.counts), replicas_(replica_count(placement)), time_limit_(placement.time_limit) {}

  bool work(const Meeting& meeting, int64_t stage) override {
    if (stage == 0) {
      describe(meeting.sums[0], purpose_);
      is_whole_ = meeting.bytes() <= most_bytes_sent_whole(replicas_);
      chunk_ = {};
    } else if (is_whole_) {
      add(meeting);
    } else if (stage % 2 == 1) {
      add(meeting);
      send_totals(meeting);
      return false;
    } else {
      take_totals(meeting);
    }
    if (stage > 0 && chunk_.end == meeting.bytes()) return true;
    chunk_ = {chunk_.end, std::min(meeting.bytes(), chunk_.end + kSliceBytes * (is_whole_ ? 1 : std::ssize(counts_)))};
    send_terms(meeting);
    return false;
  }

 private:
  ByteRange slice(int rank) const { return is_whole_ ? chunk_ : slice_of(chunk_, rank, std::ssize(counts_)); }

  void send_terms(const Meeting& meeting) {
    rounds_.begin(purpose_, time_limit_, [&](int rank, Rounds::Message& message) {
      for (std::byte* values : meeting.values) message.append(slice(rank).of(values));
    });
  }

  void add(const Meeting& meeting) {
    const ByteRange own = slice(rank_);
    const int64_t bytes = own.size();
    sources_.clear();
    targets_.clear();
    for (std::byte* values : meeting.values) targets_.push_back(values + own.begin);
    for (int rank = 0; rank < std::ssize(counts_); ++rank) {
      for (int local = 0; local < counts_[rank]; ++local) {
        sources_.push_back(rank == rank_ ? targets_[local] : rounds_.received(rank).data() + local * bytes);
      }
    }
    add_in_order({sources_, targets_, 0, bytes, meeting.sums[0].dtype});
  }

  void send_totals(const Meeting& meeting) {
    rounds_.begin(purpose_, time_limit_,
                  [&](int /*rank*/, Rounds::Message& message) { message.append(slice(rank_).of(meeting.values[0])); });
  }

  void take_totals(const Meeting& meeting) {
    for (int rank = 0; rank < std::ssize(counts_); ++rank) {
      if (rank == rank_) continue;
      const std::span<std::byte> totals = rounds_.received(rank);
      for (std::byte* values : meeting.values) std::copy_n(totals.data(), totals.size(), values + slice(rank).begin);
    }
  }

  Rounds& rounds_ = Rounds::instance();
  int rank_ = process_rank();
  std::vector<int> counts_;
  int replicas_;
  Seconds time_limit_;

  std::string purpose_;
  bool is_whole_ = false;
  ByteRange chunk_;
  std::vector<std::byte*> sources_;
  std::vector<std::byte*> targets_;
};

}  // namespace

std::unique_ptr<Exchange> make_mpi_exchange(const Placement& placement) {
  return std::make_unique<MpiExchange>(placement);
}

}  // namespace trainer
