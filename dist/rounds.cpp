#include "dist/rounds.h"

#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <map>

#include "core/activity.h"
#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/watchdog.h"
#include "dist/mpi_loader.h"
#include "dist/processes.h"
#include "dist/rendezvous.h"
#include "trainer/process.h"

namespace trainer {
namespace {

using processes::RoundFailed;

constexpr int64_t kPayloadAlignment = 16;
// How long a process that ends in trouble lets the others report it, before it exits and the launcher kills them.
constexpr Seconds kGrace{2};

}  // namespace

std::span<std::byte> Rounds::Message::resize(size_t bytes) {
  if (bytes > memory_.size()) memory_.resize(bytes);
  size_ = bytes;
  return all();
}

void Rounds::Message::append(std::span<const std::byte> bytes) {
  // With GCC 12, std::ranges::copy goes byte by byte from a const source.
  std::copy_n(bytes.data(), bytes.size(), resize(size_ + bytes.size()).last(bytes.size()).data());
}

void Rounds::write_header(Message& message, Kind kind, std::string_view text) {
  const Header header{kind, static_cast<uint32_t>(text.size())};
  message.resize(0);
  message.append(std::as_bytes(std::span(&header, 1)));
  message.append(std::as_bytes(std::span(text)));
  message.resize(round_up(std::ssize(message.all()), kPayloadAlignment));
}

Rounds::Header Rounds::Peer::header() const {
  Header header{};
  std::memcpy(&header, inbox.memory_.data(), sizeof header);
  return header;
}

std::string_view Rounds::Peer::text() const {
  return {reinterpret_cast<const char*>(inbox.memory_.data()) + sizeof(Header), header().text_bytes};
}

std::span<std::byte> Rounds::received(int rank) {
  Peer& peer = peers_[rank < rank_ ? rank : rank - 1];
  return peer.inbox.all().subspan(round_up(int64_t{sizeof(Header)} + peer.header().text_bytes, kPayloadAlignment));
}

Rounds& Rounds::instance() {
  static auto* const rounds = new Rounds;
  return *rounds;
}

void Rounds::connect(Seconds time_limit) {
  rank_ = process_rank();
  for (int rank = 0; rank < process_count(); ++rank) {
    if (rank != rank_) peers_.push_back({rank});
  }
  wires_ = &start_mpi(time_limit, [] { instance().say_goodbye(0); });
  process_id_ = getpid();
  const auto at_exit = [](int status, void* /*argument*/) {
    if (getpid() == instance().process_id_ && instance().say_goodbye(status)) finish_mpi();
  };
  on_exit(at_exit, nullptr);
}

void Rounds::in_contact(FunctionRef<void()> body) {
  const std::lock_guard lock(mutex_);
  if (!lost_.empty()) throw RoundFailed(lost_);
  try {
    body();
  } catch (const std::runtime_error& error) {
    peer_is_stuck_ = true;
    const std::string reason = fmt::format("MPI in rank {}: {}.", rank_, error.what());
    dynamic_cast<const StallError*>(&error) != nullptr ? stall(reason) : lose_contact(reason);
  }
}

void Rounds::begin(std::string_view purpose, Seconds time_limit, Writer write) {
  begin(Kind::Round, purpose, time_limit, write);
}

void Rounds::begin(Kind kind, std::string_view text, Seconds time_limit, Writer write) {
  in_contact([&] {
    if (wires_ == nullptr) connect(time_limit);
    if (is_open_) fail<UsageError>("{} began during {}: let one thread at a time use replicas", text, purpose_);
    for (Peer& peer : peers_) {
      write_header(peer.outbox, kind, text);
      write(peer.rank, peer.outbox);
    }
    kind_ = kind;
    purpose_ = kind == Kind::Round ? text : "the report of a failure";
    time_limit_ = time_limit;
    deadline_ = deadline_after(time_limit);
    is_open_ = true;
    for (Peer& peer : peers_) {
      peer.state = Peer::Inbox::Empty;
      wires_->send(peer.rank, peer.outbox.all());
    }
  });
}

bool Rounds::fetch(Peer& peer) {
  if (peer.state == Peer::Inbox::Empty) {
    const int64_t bytes = wires_->next_size(peer.rank);
    if (bytes < 0) return false;
    wires_->receive(peer.rank, peer.inbox.resize(bytes));
    peer.state = Peer::Inbox::Filling;
  }
  if (peer.state == Peer::Inbox::Filling && wires_->has_received(peer.rank)) peer.state = Peer::Inbox::Full;
  return peer.state == Peer::Inbox::Full;
}

bool Rounds::poll() {
  bool is_over = true;
  in_contact([&] {
    const bool is_late = Deadline::clock::now() > deadline_;
    std::vector<int> silent;
    for (Peer& peer : peers_) {
      const bool has_come = fetch(peer);
      if (has_come && peer.header().kind == Kind::Exit) {
        lose_contact(fmt::format("rank {} {} before {}. Every process must make the same calls.", peer.rank,
                                 peer.text(), purpose_));
      }
      if (has_come && peer.header().kind == Kind::GivenUp) {
        stall(fmt::format("rank {} gave up: {}", peer.rank, peer.text()));
      }
      if (has_come && wires_->has_sent(peer.rank)) continue;
      is_over = false;
      if (is_late) silent.push_back(peer.rank);
    }
    if (!silent.empty()) {
      give_up(fmt::format("{} did not answer within {:g} s, at {}. Raise the time limit if it is only slow.",
                          list_numbered("rank", silent), time_limit_.count(), purpose_));
    }
    if (!is_over) return;
    is_open_ = false;
    if (kind_ == Kind::Round) judge();
  });
  return is_over;
}

void Rounds::wait() {
  const Wait wait("waiting for the other processes", purpose_);
  poll_until([this] { return poll(); });
}

void Rounds::judge() const {
  for (const Peer& peer : peers_) {
    if (peer.header().kind == Kind::Failure) fail<RoundFailed>("rank {} failed: {}", peer.rank, peer.text());
  }
  if (std::ranges::all_of(peers_, [&](const Peer& peer) { return peer.text() == purpose_; })) return;
  std::map<std::string_view, std::vector<int>> places{{purpose_, {rank_}}};
  for (const Peer& peer : peers_) places[peer.text()].push_back(peer.rank);
  std::string list;
  for (auto& [place, ranks] : places) {
    std::ranges::sort(ranks);
    list += fmt::format("{}{} at {}", list.empty() ? "" : "; ", list_numbered("rank", ranks), place);
  }
  fail<RoundFailed>("the processes are out of step: {}. Each needs the same model and as many batches.", list);
}

void Rounds::report_failure(std::string_view reason, Seconds time_limit) {
  begin(Kind::Failure, reason, time_limit, [](int /*rank*/, Message& /*message*/) {});
  wait();
}

void Rounds::tell_all(Message& message, Kind kind, std::string_view text) {
  write_header(message, kind, text);
  for (const Peer& peer : peers_) wires_->send(peer.rank, message.all());
}

void Rounds::give_up(const std::string& reason) {
  tell_all(giving_up_, Kind::GivenUp, reason);
  stall(reason);
}

void Rounds::stall(const std::string& reason) {
  peer_is_stuck_ = true;
  lost_ = reason;
  throw Stalled<RoundFailed>(with_threads(reason));
}

void Rounds::lose_contact(const std::string& reason) {
  lost_ = reason;
  throw RoundFailed(lost_);
}

bool Rounds::say_goodbye(int status) noexcept try {
  if (has_said_goodbye_.exchange(true)) return false;
  const std::lock_guard lock(mutex_);
  if (wires_ == nullptr) return false;
  if (lost_.empty()) lost_ = "MPI has been finalised. Finish training before that.";
  tell_all(goodbye_, Kind::Exit, status == 0 ? "ended" : fmt::format("exited with status {}", status));

  const auto all_have_ended = [&] {
    bool is_complete = true;
    for (Peer& peer : peers_) {
      // What they send meanwhile is taken and dropped, so that their sends end.
      while (fetch(peer) && peer.header().kind != Kind::Exit) {
        peer_is_stuck_ |= peer.header().kind == Kind::GivenUp;
        peer.state = Peer::Inbox::Empty;
      }
      is_complete &= peer.state == Peer::Inbox::Full && wires_->has_sent(peer.rank);
    }
    return is_complete;
  };
  // The others may have hours of their own work left, and the launcher would kill them if this one left first.
  if (status == 0) poll_until([&] { return all_have_ended() || peer_is_stuck_; });
  return poll_until(all_have_ended, deadline_after(kGrace));
} catch (const std::exception&) {
  return false;  // The launcher ends the others when this one exits.
}

}  // namespace trainer
