# libtrainer_cuda.so, which libtrainer opens on demand. The .cu files hold the kernels, and the .cpp files the runtime.

option(TRAINER_CUDA "Build the CUDA back end if nvcc is found" ON)
set(TRAINER_CUDA_ARCHITECTURES oldest CACHE STRING
    "GPUs to compile for: oldest (one, with PTX for the rest), release (all), or a list such as 86;90")

set(version_definition TRAINER_VERSION="${PROJECT_VERSION}")
set_source_files_properties(core/cuda_loader.cpp PROPERTIES COMPILE_DEFINITIONS ${version_definition})

if(NOT TRAINER_CUDA OR TRAINER_SANITIZERS MATCHES thread)
  return()
endif()
find_package(CUDAToolkit 12 QUIET)
if(NOT CUDAToolkit_FOUND OR NOT CUDAToolkit_NVCC_EXECUTABLE)
  message(STATUS "No nvcc 12 or later was found, so this build runs on the CPU only")
  return()
endif()
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
find_path(CUBLAS_INCLUDE_DIR cublas_v2.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NOT CUDNN_INCLUDE_DIR OR NOT CUBLAS_INCLUDE_DIR)
  message(WARNING "nvcc was found without the headers of both cuBLAS and cuDNN 9, so this build runs on the CPU only. "
                  "Install them, or set CUBLAS_INCLUDE_DIR and CUDNN_INCLUDE_DIR.")
  return()
endif()

find_path(NCCL_INCLUDE_DIR nccl.h HINTS ${CUDAToolkit_INCLUDE_DIRS})
if(NCCL_INCLUDE_DIR)
  set_source_files_properties(cuda/clique.cpp PROPERTIES
                              COMPILE_OPTIONS -isystem${NCCL_INCLUDE_DIR} COMPILE_DEFINITIONS TRAINER_HAS_NCCL)
else()
  message(STATUS "No nccl.h was found, so this build's replicas stay on one GPU. Install NCCL, or set NCCL_INCLUDE_DIR")
endif()

file(GLOB_RECURSE trainer_cuda_kernels CONFIGURE_DEPENDS cuda/*.cu)
file(GLOB_RECURSE runtime_sources CONFIGURE_DEPENDS cuda/*.cpp)
# The only host code that differs on the emulated device.
set(trainer_cuda_opener ${PROJECT_SOURCE_DIR}/cuda/library.cpp)
list(REMOVE_ITEM runtime_sources ${trainer_cuda_opener})

add_library(trainer_cuda_runtime OBJECT ${runtime_sources})
target_include_directories(trainer_cuda_runtime SYSTEM PUBLIC
                           ${CUDAToolkit_INCLUDE_DIRS} ${CUBLAS_INCLUDE_DIR} ${CUDNN_INCLUDE_DIR})
target_compile_definitions(trainer_cuda_runtime PRIVATE ${version_definition})
target_link_libraries(trainer_cuda_runtime PUBLIC trainer trainer_private ${CMAKE_DL_LIBS})
target_link_options(trainer_cuda_runtime INTERFACE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cuda/exports.map)

# The sanitizers cannot see into a GPU. Their builds have the emulated device alone.
if(TRAINER_SANITIZERS)
  return()
endif()

if(CUDAToolkit_VERSION_MAJOR LESS 13)
  set(architectures 52 60 61 70 75 80 86 89)
else()
  set(architectures 75 80 86 89)
endif()
if(TRAINER_CUDA_ARCHITECTURES STREQUAL oldest)
  list(GET architectures 0 CMAKE_CUDA_ARCHITECTURES)
elseif(TRAINER_CUDA_ARCHITECTURES STREQUAL release)
  list(TRANSFORM architectures APPEND -real OUTPUT_VARIABLE CMAKE_CUDA_ARCHITECTURES)
  list(APPEND CMAKE_CUDA_ARCHITECTURES 90)
  string(APPEND CMAKE_CUDA_FLAGS " -Xfatbin=-compress-all")
else()
  set(CMAKE_CUDA_ARCHITECTURES ${TRAINER_CUDA_ARCHITECTURES})
endif()

if(NOT CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})
enable_language(CUDA)
if(NOT CMAKE_CUDA20_STANDARD_COMPILE_OPTION)  # CMake learnt this in 3.25.2.
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
endif()

add_library(trainer_cuda MODULE ${trainer_cuda_kernels} ${trainer_cuda_opener})
target_link_libraries(trainer_cuda PRIVATE trainer_cuda_runtime)
target_link_options(trainer_cuda PRIVATE LINKER:--no-undefined)
set_target_properties(trainer_cuda PROPERTIES CUDA_STANDARD 20 CUDA_EXTENSIONS OFF CUDA_RUNTIME_LIBRARY Static)
# The first two give the CPU's bits: no multiply-add is fused unasked, and denormals are flushed.
target_compile_options(trainer_cuda PRIVATE
    "$<$<COMPILE_LANGUAGE:CUDA>:-fmad=false;-ftz=true;--expt-relaxed-constexpr;-Wno-deprecated-gpu-targets>")
