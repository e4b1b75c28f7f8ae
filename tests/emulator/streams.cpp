// Streams, events, stream capture and graphs.
#include <algorithm>
#include <chrono>
#include <map>
#include <thread>

#include "tests/emulator/state.h"

using namespace emulator::detail;

namespace {

// A query answers "not ready" this many times before it lets the work run.
constexpr int kPollsBeforeProgress = 2;

struct Capture {
  cudaStream_t origin;
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  Frontier nodes = {};
  bool invalidated = false;
  bool ended = false;
};

// A point in device work: the end of a stream, or what an event recorded.
struct Point {
  int device = current_device();
  Frontier frontier;
  std::shared_ptr<Capture> capture;
  Frontier captured;  // The frontier inside `capture`.
  int polls = 0;
};

struct GraphNode {
  std::shared_ptr<const Work> work;
  int device;
  std::vector<std::size_t> after = {};
  bool last = true;  // Nothing depends on it.
};

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NVIDIA's headers name these types.
struct CUstream_st {
  Point end;
};

struct CUevent_st {
  Point point;
  bool timed = false;
  bool recorded = false;
  std::chrono::steady_clock::time_point time;
};

struct CUgraph_st {
  std::vector<GraphNode> nodes;
};

struct CUgraphExec_st {
  std::vector<GraphNode> nodes;
  Frontier previous_launch;
};
// NOLINTEND(readability-identifier-naming)

namespace {

template <class T>
auto& live() {
  static auto& handles = *new std::map<const T*, std::unique_ptr<T>>;
  return handles;
}

template <class T>
T& create(T** handle) {
  require(handle != nullptr);
  auto made = std::make_unique<T>();
  *handle = made.get();
  return *(live<T>()[*handle] = std::move(made));
}

template <class T>
T& checked(T* handle) {
  if (!live<T>().contains(handle)) {
    fail("a stream, event or graph was never created, or is already destroyed", cudaErrorInvalidResourceHandle);
  }
  return *handle;
}

template <class T>
void destroy(T* handle) {
  live<T>().erase(&checked(handle));
}

Point& end_of(cudaStream_t stream) {
  if (stream == nullptr || stream == cudaStreamLegacy || stream == cudaStreamPerThread) {
    fail("the default stream was used", cudaErrorInvalidResourceHandle);
  }
  require_healthy(checked(stream).end.device);
  return stream->end;
}

void refuse_if_captured(const Point& point, cudaError_t error) {
  if (point.capture) point.capture->invalidated = true;
  require(!point.capture, error);
}

void require_valid_capture(const Point& point) {
  require(!point.capture || !point.capture->invalidated, cudaErrorStreamCaptureInvalidated);
}

void synchronize(const Point& point, cudaError_t if_captured) {
  refuse_if_captured(point, if_captured);
  forbid_during_capture();
  const int device = point.device;
  wait_for(point.frontier);
  require_healthy(device);
}

bool poll(Point& point, cudaError_t if_captured) {
  refuse_if_captured(point, if_captured);
  forbid_during_capture();
  ++state().counters.polls;
  const bool ready = reached(point.frontier) || (++point.polls > kPollsBeforeProgress && advance(point.frontier));
  if (ready) point.polls = 0;
  require_healthy(point.device);
  return ready;
}

// "Not ready" is an answer, so it does not become the last error.
cudaError_t query(const std::function<bool()>& ask) {
  bool ready = false;
  const cudaError_t error = api([&] { ready = ask(); });
  return error == cudaSuccess && !ready ? cudaErrorNotReady : error;
}

void wait_on_event(Point& stream, const CUevent_st& event) {
  require_valid_capture(stream);
  if (!event.recorded) return;
  const Point& point = event.point;
  if (!point.capture) {
    refuse_if_captured(stream, cudaErrorStreamCaptureIsolation);
    return merge(stream.frontier, point.frontier);
  }
  if (point.capture->ended) {
    refuse_if_captured(stream, cudaErrorCapturedEvent);
    require(false, cudaErrorCapturedEvent);
  }
  if (stream.capture && stream.capture != point.capture) {
    point.capture->invalidated = true;
    refuse_if_captured(stream, cudaErrorStreamCaptureMerge);
  }
  stream.capture = point.capture;
  merge(stream.captured, point.captured);
}

std::vector<GraphNode> end_capture(cudaStream_t stream) {
  const std::shared_ptr<Capture> capture = end_of(stream).capture;
  require(capture != nullptr, cudaErrorIllegalState);
  if (capture->origin != stream) refuse_if_captured(stream->end, cudaErrorStreamCaptureUnmatched);
  require(capture->mode == cudaStreamCaptureModeRelaxed || capture->thread == std::this_thread::get_id(),
          cudaErrorStreamCaptureWrongThread);

  std::vector<GraphNode> nodes;
  for (const auto& node : std::exchange(capture->nodes, {})) {
    nodes.push_back({node->work, node->device});
    for (const auto& before : std::exchange(node->after, {})) {
      nodes.back().after.push_back(before->sequence);
      nodes[before->sequence].last = false;
    }
  }
  const Frontier& joined = stream->end.captured;
  const bool all_joined =
      std::count_if(nodes.begin(), nodes.end(), [](const GraphNode& node) { return node.last; }) ==
      std::count_if(joined.begin(), joined.end(), [&](const auto& node) { return nodes[node->sequence].last; });
  capture->ended = true;
  for (const auto& [handle, member] : live<CUstream_st>()) {
    if (member->end.capture != capture) continue;
    member->end.capture.reset();
    member->end.captured.clear();
  }
  require(!capture->invalidated, cudaErrorStreamCaptureInvalidated);
  require(all_joined, cudaErrorStreamCaptureUnjoined);
  return nodes;
}

void launch_graph(CUgraphExec_st& graph, Point& stream) {
  refuse_if_captured(stream, cudaErrorStreamCaptureUnsupported);
  // Launches of one executable graph never overlap, even from different streams.
  merge(stream.frontier, graph.previous_launch);
  Frontier made;
  Frontier ends;
  for (const GraphNode& node : graph.nodes) {
    Frontier after = node.after.empty() ? stream.frontier : Frontier();
    for (const std::size_t index : node.after) after.push_back(made[index]);
    made.push_back(schedule(node.work, node.device, std::move(after)));
    if (node.last) ends.push_back(made.back());
  }
  if (!ends.empty()) stream.frontier = graph.previous_launch = ends;
  ++state().counters.graph_launches;
}

}  // namespace

namespace emulator::detail {

int stream_device(cudaStream_t stream) { return end_of(stream).device; }

bool is_capturing(cudaStream_t stream) { return end_of(stream).capture != nullptr; }

Frontier& stream_frontier(cudaStream_t stream) { return end_of(stream).frontier; }

void enqueue(cudaStream_t stream, Work work) {
  Point& end = end_of(stream);
  require_valid_capture(end);
  auto shared = std::make_shared<const Work>(std::move(work));
  if (end.capture) {
    Frontier& nodes = end.capture->nodes;
    nodes.push_back(std::make_shared<Node>(Node{std::move(shared), end.device, end.captured, nodes.size()}));
    end.captured = {nodes.back()};
  } else {
    end.frontier = {schedule(std::move(shared), end.device, end.frontier)};
  }
}

void forbid_during_capture() {
  bool forbidden = false;
  for (const auto& [handle, stream] : live<CUstream_st>()) {
    Capture* capture = stream->end.capture.get();
    if (capture == nullptr || capture->mode == cudaStreamCaptureModeRelaxed) continue;
    if (capture->mode == cudaStreamCaptureModeGlobal || capture->thread == std::this_thread::get_id()) {
      forbidden = capture->invalidated = true;
    }
  }
  require(!forbidden, cudaErrorStreamCaptureUnsupported);
}

}  // namespace emulator::detail

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return api([&] {
    require(flags <= cudaStreamNonBlocking);
    create(stream);
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return api([&] {
    refuse_if_captured(end_of(stream), cudaErrorStreamCaptureUnsupported);
    destroy(stream);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return api([&] { synchronize(end_of(stream), cudaErrorStreamCaptureUnsupported); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return query([&] { return poll(end_of(stream), cudaErrorStreamCaptureUnsupported); });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned flags) {
  return api([&] {
    if (flags != 0) fail("the flags of cudaStreamWaitEvent are not emulated");
    wait_on_event(end_of(stream), checked(event));
  });
}

cudaError_t cudaDeviceSynchronize() {
  return api([&] {
    // This would wait on a capturing stream, so it is an error in every mode and from every thread.
    for (const auto& [handle, stream] : live<CUstream_st>()) {
      if (stream->end.device == current_device()) refuse_if_captured(stream->end, cudaErrorStreamCaptureUnsupported);
    }
    wait_for_device(current_device());
  });
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return api([&] {
    require((flags & ~(cudaEventBlockingSync | cudaEventDisableTiming)) == 0);
    create(event).timed = (flags & cudaEventDisableTiming) == 0;
  });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, cudaEventDefault); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return api([&] { destroy(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return api([&] {
    const Point& end = end_of(stream);
    require(checked(event).point.device == end.device, cudaErrorInvalidResourceHandle);
    require_valid_capture(end);
    event->point = end;
    event->point.polls = 0;
    event->recorded = true;
    event->time = std::chrono::steady_clock::now();
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return api([&] { synchronize(checked(event).point, cudaErrorCapturedEvent); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return query([&] { return poll(checked(event).point, cudaErrorCapturedEvent); });
}

// The time between the two calls of cudaEventRecord. It says nothing about the work between them.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return query([&] {
    require(milliseconds != nullptr);
    for (cudaEvent_t event : {start, end}) {
      require(checked(event).timed && event->recorded, cudaErrorInvalidResourceHandle);
      refuse_if_captured(event->point, cudaErrorCapturedEvent);
    }
    *milliseconds = std::chrono::duration<float, std::milli>(end->time - start->time).count();
    return reached(start->point.frontier) && reached(end->point.frontier);
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return api([&] {
    Point& end = end_of(stream);
    require(!end.capture, cudaErrorIllegalState);
    end.capture = std::make_shared<Capture>(Capture{stream, mode, std::this_thread::get_id()});
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return api([&] {
    require(status != nullptr);
    const Capture* capture = end_of(stream).capture.get();
    *status = cudaStreamCaptureStatusNone;
    if (capture != nullptr) {
      *status = capture->invalidated ? cudaStreamCaptureStatusInvalidated : cudaStreamCaptureStatusActive;
    }
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  return api([&] {
    require(graph != nullptr);
    *graph = nullptr;
    std::vector<GraphNode> nodes = end_capture(stream);
    create(graph).nodes = std::move(nodes);
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph, unsigned long long flags) {
  if (emulator::settings().graphs_fail != 0) return cudaErrorMemoryAllocation;
  return api([&] {
    if (flags != 0) fail("the flags of cudaGraphInstantiateWithFlags are not emulated");
    const std::vector<GraphNode>& nodes = checked(graph).nodes;
    create(executable).nodes = nodes;
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return api([&] { launch_graph(checked(executable), end_of(stream)); });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return api([&] { destroy(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return api([&] { destroy(executable); });
}
