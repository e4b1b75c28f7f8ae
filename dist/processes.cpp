#include "dist/processes.h"

#include "core/fail.h"
#include "dist/rounds.h"
#include "trainer/process.h"

namespace trainer::processes {
namespace {

constexpr size_t kMostShared = size_t{1} << 30U;  // MPI counts in an int.
constexpr size_t kBroadcastPiece = size_t{1} << 20U;

}  // namespace

std::vector<std::string> share(std::string_view purpose, std::string_view mine, Seconds time_limit) {
  if (process_count() == 1) return {std::string(mine)};
  if (mine.size() > kMostShared) {
    fail<UsageError>("{}: a process would send {} bytes, but at most 1 GiB can be shared", purpose, mine.size());
  }
  Rounds& rounds = Rounds::instance();
  rounds.begin(purpose, time_limit,
               [&](int /*rank*/, Rounds::Message& message) { message.append(std::as_bytes(std::span(mine))); });
  rounds.wait();
  std::vector<std::string> all(process_count());
  for (int rank = 0, own = process_rank(); rank < std::ssize(all); ++rank) {
    const std::span<const std::byte> bytes = rank == own ? std::as_bytes(std::span(mine)) : rounds.received(rank);
    all[rank].assign(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  return all;
}

void broadcast(std::string_view purpose, std::span<std::byte> bytes, Seconds time_limit) {
  if (process_count() == 1) return;
  Rounds& rounds = Rounds::instance();
  const bool is_source = process_rank() == 0;
  const std::string sized = fmt::format("{} ({} bytes)", purpose, bytes.size());
  do {
    const std::span<std::byte> piece = bytes.first(std::min(bytes.size(), kBroadcastPiece));
    rounds.begin(sized, time_limit, [&](int /*rank*/, Rounds::Message& message) {
      if (is_source) message.append(piece);
    });
    rounds.wait();
    if (!is_source) std::copy_n(rounds.received(0).data(), piece.size(), piece.data());
    bytes = bytes.subspan(piece.size());
  } while (!bytes.empty());
}

void report_failure(const std::string& reason, Seconds time_limit) noexcept {
  try {
    if (process_count() > 1) Rounds::instance().report_failure(reason, time_limit);
  } catch (const std::exception&) {
    // The caller is about to throw an error that says more. If contact is lost, the next round says so.
  }
}

}  // namespace trainer::processes
