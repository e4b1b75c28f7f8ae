// Queued work is a graph of nodes, and nothing runs until the host needs a result. Then work issued later goes first
// wherever no dependency forbids it, which reverses the order that a missing wait would have enforced. No single order
// reverses every pair, so the seed chooses among a few.
#include <algorithm>
#include <chrono>
#include <queue>
#include <unordered_map>
#include <unordered_set>

#include "tests/emulator/state.h"

namespace emulator::detail {
namespace {

// A real launch queue is finite too. This bounds the memory of a host that never waits.
constexpr std::size_t kMaxPending = 4096;

// In order of issue.
Frontier& pending() {
  static auto& nodes = *new Frontier;
  return nodes;
}

bool earlier(const Node* a, const Node* b) { return a->sequence < b->sequence; }

// The unfinished nodes that the frontier needs. The newest goes as early as it can, with just what it depends on.
std::vector<Node*> newest_chain_first(const Frontier& frontier) {
  std::vector<Node*> order;
  std::unordered_set<const Node*> seen;
  std::vector<std::pair<Node*, bool>> stack;  // True once the node's dependencies are on the stack.
  const auto push = [&](const Frontier& nodes) {
    const auto first = static_cast<std::ptrdiff_t>(stack.size());
    for (const auto& node : nodes) {
      if (!node->done) stack.emplace_back(node.get(), false);
    }
    std::sort(stack.begin() + first, stack.end(), [](auto a, auto b) { return earlier(a.first, b.first); });
  };
  push(frontier);
  while (!stack.empty()) {
    const auto [node, expanded] = stack.back();
    stack.pop_back();
    if (expanded) {
      order.push_back(node);
    } else if (seen.insert(node).second) {
      stack.emplace_back(node, true);
      push(node->after);
    }
  }
  return order;
}

// The same nodes, taking at each step the newest one that is ready.
std::vector<Node*> newest_ready_first(const std::vector<Node*>& nodes) {
  std::unordered_map<const Node*, int> blockers;
  std::unordered_multimap<const Node*, Node*> followers;
  std::priority_queue<Node*, std::vector<Node*>, decltype(&earlier)> ready(earlier);
  for (Node* node : nodes) {
    for (const auto& before : node->after) {
      if (before->done) continue;
      ++blockers[node];
      followers.emplace(before.get(), node);
    }
    if (blockers[node] == 0) ready.push(node);
  }
  std::vector<Node*> order;
  while (!ready.empty()) {
    order.push_back(ready.top());
    ready.pop();
    for (auto [next, end] = followers.equal_range(order.back()); next != end; ++next) {
      if (--blockers[next->second] == 0) ready.push(next->second);
    }
  }
  return order;
}

void run_if_ready(Node& node) {
  if (node.done || node.stalls || !reached(node.after) || (node.work->can_run && !node.work->can_run())) return;
  cudaError_t& sticky = state().sticky_errors[node.device];
  if (sticky == cudaSuccess && node.fails) sticky = cudaErrorLaunchFailure;
  if (sticky == cudaSuccess) {
    try {
      for (const void* pointer : node.work->pointers) require_reachable(pointer, 0, 1, -1, "queued work");
      open_devices(1U << node.device | node.work->other_devices);
      node.work->run(node.corrupts);
    } catch (const cudaError_t& error) {
      sticky = error;
    }
  }
  node.done = true;
  node.work.reset();
  node.after.clear();
}

// Lets newer work that the host is not waiting for pass the needed work, as long as it depends on none of it.
void overtake(const std::vector<Node*>& needed) {
  const std::unordered_set<const Node*> is_needed(needed.begin(), needed.end());
  const Node* oldest = *std::min_element(needed.begin(), needed.end(), earlier);
  for (const auto& node : pending()) {
    if (earlier(oldest, node.get()) && !is_needed.contains(node.get())) run_if_ready(*node);
  }
}

}  // namespace

void merge(Frontier& into, const Frontier& other) {
  std::erase_if(into, [](const auto& node) { return node->done; });
  for (const auto& node : other) {
    if (!node->done && std::find(into.begin(), into.end(), node) == into.end()) into.push_back(node);
  }
}

bool reached(const Frontier& frontier) {
  return std::all_of(frontier.begin(), frontier.end(), [](const auto& node) { return node->done; });
}

std::shared_ptr<Node> schedule(std::shared_ptr<const Work> work, int device, Frontier after) {
  static std::uint64_t issued = 0;
  if (!pending().empty() && pending().size() % kMaxPending == 0) {
    advance(Frontier(pending().begin(), pending().begin() + kMaxPending / 2));
  }
  auto node = std::make_shared<Node>(Node{std::move(work), device, std::move(after), ++issued});
  node->fails = node->work->kind == Work::Kind::Kernel && strikes(Fault::Launch);
  node->stalls = node->work->kind == Work::Kind::Kernel && strikes(Fault::Stall);
  node->corrupts = (node->work->kind == Work::Kind::Copy && strikes(Fault::CorruptTransfer)) ||
                   (node->work->kind == Work::Kind::Exchange && strikes(Fault::CorruptExchange));
  pending().push_back(node);
  return node;
}

bool advance(const Frontier& frontier) {
  std::vector<Node*> order = newest_chain_first(frontier);
  if (order.empty()) return true;
  if (state().random.coin()) order = newest_ready_first(order);
  if (state().random.coin() && order.size() < pending().size()) overtake(order);
  for (Node* node : order) run_if_ready(*node);
  open_devices(0);
  std::erase_if(pending(), [](const auto& node) { return node->done; });
  return reached(frontier);
}

// By value, because another thread may change the stream while the lock is dropped.
void wait_for(Frontier frontier) {  // NOLINT(performance-unnecessary-value-param)
  ++state().counters.host_waits;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::milliseconds(state().settings.stall_limit_ms);
  if (!state().stall_released.wait_until(state().mutex, deadline, [&] { return advance(frontier); })) {
    fail("the host blocks on a stalled kernel, and would hang on hardware", cudaErrorLaunchTimeout);
  }
}

void wait_for_device(int device) {
  Frontier all = pending();
  std::erase_if(all, [&](const auto& node) { return node->device != device; });
  wait_for(std::move(all));
  require_healthy(device);
}

void end_stalls() {
  for (const auto& node : pending()) node->stalls = false;
  state().stall_released.notify_all();
}

void finish_everything() {
  end_stalls();
  advance(Frontier(pending()));
}

}  // namespace emulator::detail

void emulator::release_oldest_stall() {
  const std::lock_guard lock(detail::state().mutex);
  const auto oldest = std::ranges::find_if(detail::pending(), [](const auto& node) { return node->stalls; });
  if (oldest != detail::pending().end()) (*oldest)->stalls = false;
  detail::advance(detail::Frontier(detail::pending()));
  detail::state().stall_released.notify_all();
}

void emulator::run_all_that_can() {
  const std::lock_guard lock(detail::state().mutex);
  detail::advance(detail::Frontier(detail::pending()));
}
