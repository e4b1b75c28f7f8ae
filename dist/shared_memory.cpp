#include "dist/shared_memory.h"

#include <thread>

#include "core/own_threads.h"
#include "core/parallel.h"
#include "dist/add_in_order.h"
#include "dist/rendezvous.h"

// A sum is cut into pieces. Whoever takes one reads it from every replica's buffer and writes the total back to each.
// A replica that starts a sum takes its share of those that all have posted, and one that waits takes all that is left.

namespace trainer {
namespace {

constexpr int64_t kPieceBytes = 32 << 10;
constexpr int64_t kPiecesPerWorker = 4;

int64_t pieces_of(const Meeting& meeting) { return std::max<int64_t>(1, divide_up(meeting.bytes(), kPieceBytes)); }

class SharedMemory final : public Rendezvous {
 public:
  explicit SharedMemory(const Placement& placement) : Rendezvous(placement), unvisited_(placement.devices.size()) {}

  int64_t scratch_bytes(int64_t /*bytes*/) const override { return 0; }

 private:
  struct alignas(64) Cursor {
    Meeting* meeting = nullptr;
  };

  void advance(int local, Meeting& posted) override {
    Meeting*& meeting = unvisited_[local].meeting;
    if (posted.index == 0) meeting = &posted;
    for (; meeting->index <= posted.index && meeting->is_ready; meeting = meeting->next) {
      take_pieces(*meeting, divide_up(pieces_of(*meeting), std::ssize(unvisited_)));
    }
  }

  void complete(Meeting& meeting) override { take_pieces(meeting, pieces_of(meeting)); }

  void take_pieces(Meeting& meeting, int64_t most) {
    most = std::min(most, pieces_of(meeting) - meeting.pieces_taken);
    if (most <= 0) return;
    adding_.fetch_add(1);
    const auto finish = [](std::atomic<int>* adding) { adding->fetch_sub(1); };
    const std::unique_ptr<std::atomic<int>, decltype(finish)> at_work(&adding_, finish);
    const int64_t workers = std::clamp<int64_t>(most / kPiecesPerWorker, 1, OwnThreads::workers());
    parallel_for(static_cast<int>(workers), most, [&](int64_t /*task*/, int /*worker*/) { take_piece(meeting); });
  }

  void take_piece(Meeting& meeting) {
    const int64_t pieces = pieces_of(meeting);
    if (is_stopped() || meeting.pieces_taken >= pieces) return;
    const int64_t piece = meeting.pieces_taken.fetch_add(1);
    if (piece >= pieces) return;
    if (meeting.values.size() > 1) {
      const int64_t end = std::min(meeting.bytes(), (piece + 1) * kPieceBytes);
      add_in_order({meeting.values, meeting.values, piece * kPieceBytes, end, meeting.sums[0].dtype});
    }
    if (meeting.pieces_done.fetch_add(1) + 1 == pieces) mark_done(meeting);
  }

  void withdraw() noexcept override {
    while (adding_ != 0) std::this_thread::yield();  // Each stops after the piece in hand.
  }

  std::vector<Cursor> unvisited_;
  alignas(64) std::atomic<int> adding_ = 0;
};

}  // namespace

std::unique_ptr<Communicator> make_shared_memory_communicator(const Placement& placement) {
  return std::make_unique<SharedMemory>(placement);
}

}  // namespace trainer
