// Versions, device selection and device properties.
#include <cstdio>

#include "tests/emulator/state.h"

using namespace emulator::detail;

int emulator::detail::shared_memory_opt_in_bytes() {
  if (const std::int64_t bytes = state().settings.shared_memory; bytes != 0) return static_cast<int>(bytes);
  const std::int64_t capability = state().settings.compute_capability;
  if (capability < 70) return 48 << 10;
  if (capability < 75) return 96 << 10;
  if (capability < 80) return 64 << 10;
  if (capability == 80 || capability == 87) return 163 << 10;
  if (capability >= 90 && capability < 120) return 227 << 10;
  return 99 << 10;
}

namespace {

void require_device(int device) { require(device >= 0 && device < state().settings.devices, cudaErrorInvalidDevice); }

cudaDeviceProp properties_of(int device) {
  require_device(device);
  const emulator::Settings& settings = state().settings;
  cudaDeviceProp properties{};
  std::snprintf(properties.name, sizeof(properties.name), "Emulated GPU %d", device);
  properties.major = static_cast<int>(settings.compute_capability / 10);
  properties.minor = static_cast<int>(settings.compute_capability % 10);
  properties.totalGlobalMem = settings.memory_bytes;
  properties.multiProcessorCount = static_cast<int>(settings.multiprocessors);
  properties.warpSize = 32;
  properties.maxThreadsPerBlock = properties.maxThreadsDim[0] = properties.maxThreadsDim[1] = 1024;
  properties.maxThreadsDim[2] = 64;
  properties.maxGridSize[0] = 0x7fffffff;
  properties.maxGridSize[1] = properties.maxGridSize[2] = 65535;
  properties.maxThreadsPerMultiProcessor = 1024;
  properties.regsPerBlock = properties.regsPerMultiprocessor = 65536;
  properties.sharedMemPerBlock = 48 << 10;
  properties.sharedMemPerBlockOptin = properties.sharedMemPerMultiprocessor = shared_memory_opt_in_bytes();
  properties.l2CacheSize = 4 << 20;
  properties.canMapHostMemory = properties.unifiedAddressing = properties.concurrentKernels = 1;
  properties.asyncEngineCount = 2;
  properties.pciBusID = device + 1;
  return properties;
}

std::int64_t attribute_of(cudaDeviceAttr attribute, int device) {
  const cudaDeviceProp properties = properties_of(device);
  const std::pair<cudaDeviceAttr, std::int64_t> values[] = {
      {cudaDevAttrComputeCapabilityMajor, properties.major},
      {cudaDevAttrComputeCapabilityMinor, properties.minor},
      {cudaDevAttrMultiProcessorCount, properties.multiProcessorCount},
      {cudaDevAttrKernelExecTimeout, state().settings.kernel_timeout},
      {cudaDevAttrComputeMode, cudaComputeModeDefault},
      {cudaDevAttrWarpSize, properties.warpSize},
      {cudaDevAttrMaxThreadsPerBlock, properties.maxThreadsPerBlock},
      {cudaDevAttrMaxBlockDimX, properties.maxThreadsDim[0]},
      {cudaDevAttrMaxBlockDimY, properties.maxThreadsDim[1]},
      {cudaDevAttrMaxBlockDimZ, properties.maxThreadsDim[2]},
      {cudaDevAttrMaxGridDimX, properties.maxGridSize[0]},
      {cudaDevAttrMaxGridDimY, properties.maxGridSize[1]},
      {cudaDevAttrMaxGridDimZ, properties.maxGridSize[2]},
      {cudaDevAttrMaxThreadsPerMultiProcessor, properties.maxThreadsPerMultiProcessor},
      {cudaDevAttrMaxRegistersPerBlock, properties.regsPerBlock},
      {cudaDevAttrMaxRegistersPerMultiprocessor, properties.regsPerMultiprocessor},
      {cudaDevAttrMaxSharedMemoryPerBlock, properties.sharedMemPerBlock},
      {cudaDevAttrMaxSharedMemoryPerBlockOptin, properties.sharedMemPerBlockOptin},
      {cudaDevAttrMaxSharedMemoryPerMultiprocessor, properties.sharedMemPerMultiprocessor},
      {cudaDevAttrL2CacheSize, properties.l2CacheSize},
      {cudaDevAttrCanMapHostMemory, properties.canMapHostMemory},
      {cudaDevAttrUnifiedAddressing, properties.unifiedAddressing},
      {cudaDevAttrConcurrentKernels, properties.concurrentKernels},
      {cudaDevAttrAsyncEngineCount, properties.asyncEngineCount},
      {cudaDevAttrIntegrated, properties.integrated},
      {cudaDevAttrPciBusId, properties.pciBusID}};
  for (const auto& [known, value] : values) {
    if (known == attribute) return value;
  }
  fail("device attribute " + std::to_string(attribute) + " is not emulated; add it to devices.cpp");
}

}  // namespace

cudaError_t cudaDriverGetVersion(int* version) {
  if (version == nullptr) return last_error() = cudaErrorInvalidValue;
  const std::lock_guard lock(state().mutex);
  *version = driver_version();
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  if (version == nullptr) return last_error() = cudaErrorInvalidValue;
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  return driver_api([&] {
    require(count != nullptr);
    *count = static_cast<int>(state().settings.devices);
  });
}

cudaError_t cudaSetDevice(int device) {
  return driver_api([&] {
    require_device(device);
    current_device() = device;
  });
}

cudaError_t cudaGetDevice(int* device) {
  return driver_api([&] {
    require(device != nullptr);
    *device = current_device();
  });
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return driver_api([&] {
    require(properties != nullptr);
    *properties = properties_of(device);
  });
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return driver_api([&] {
    require(can != nullptr);
    require_device(device);
    require_device(peer);
    *can = device != peer ? 1 : 0;
  });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return driver_api([&] {
    require(value != nullptr);
    *value = static_cast<int>(attribute_of(attribute, device));
  });
}
