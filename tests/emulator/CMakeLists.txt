find_package(CUDAToolkit REQUIRED)
find_package(Boost CONFIG REQUIRED COMPONENTS context)
find_package(GTest REQUIRED)
find_package(Threads REQUIRED)
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDAToolkit_INCLUDE_DIRS} REQUIRED)
find_library(CUDNN_LIBRARY NAMES cudnn libcudnn.so.9 HINTS ${CUDAToolkit_LIBRARY_DIR} REQUIRED)

# Stands in for cudart.
add_library(cuda_emulator SHARED block.cpp devices.cpp kernels.cpp memory.cpp scheduler.cpp state.cpp streams.cpp)
target_include_directories(cuda_emulator PUBLIC ${PROJECT_SOURCE_DIR})
target_include_directories(cuda_emulator SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS} ${CUDNN_INCLUDE_DIR})
target_link_libraries(cuda_emulator PRIVATE Boost::context Threads::Threads ${CMAKE_DL_LIBS})

# Stands in for cuBLAS, cuDNN and NCCL. Open it with dlopen(CUDA_EMULATOR_VENDOR_LIBRARY).
add_library(cuda_emulator_vendor MODULE arithmetic.cpp cublas.cpp cudnn.cpp)
target_link_libraries(cuda_emulator_vendor PRIVATE cuda_emulator ${CMAKE_DL_LIBS})
target_link_options(cuda_emulator_vendor PRIVATE LINKER:-Bsymbolic)
target_compile_definitions(cuda_emulator_vendor PRIVATE REAL_CUDNN_LIBRARY="${CUDNN_LIBRARY}")
if(NCCL_INCLUDE_DIR)
  target_sources(cuda_emulator_vendor PRIVATE nccl.cpp)
  set_source_files_properties(nccl.cpp PROPERTIES COMPILE_OPTIONS -isystem${NCCL_INCLUDE_DIR})
endif()

# The inner loops touch only their own state and ranges that were checked when the work was queued.
set_source_files_properties(arithmetic.cpp block.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")

# Builds TARGET against the emulator. The other arguments are its .cu files, which are compiled as host C++.
function(target_emulated_cuda_sources target)
  target_sources(${target} PRIVATE ${ARGN})
  target_link_libraries(${target} PRIVATE cuda_emulator)
  target_compile_definitions(${target} PRIVATE CUDA_EMULATOR_VENDOR_LIBRARY="$<TARGET_FILE:cuda_emulator_vendor>")
  add_dependencies(${target} cuda_emulator_vendor)
  set(options -include ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/device.h -ffp-contract=off -fno-strict-aliasing
              -Wno-unknown-pragmas)
  set_source_files_properties(${ARGN} PROPERTIES LANGUAGE CXX COMPILE_OPTIONS "${options}")
endfunction()

add_executable(emulator_test vendor_test.cpp)
target_emulated_cuda_sources(emulator_test kernel_test.cu stream_test.cu)
target_link_libraries(emulator_test PRIVATE GTest::gtest_main ${CMAKE_DL_LIBS})
add_test(NAME emulator_test COMMAND emulator_test)
set_tests_properties(emulator_test PROPERTIES LABELS emulated TIMEOUT 120)
