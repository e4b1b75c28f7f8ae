# Runs test programs on the emulated device (the label `emulated`) and on a real GPU (the label `gpu`). Those in device/
# need only some GPU. Those in emulated/ watch the emulator or make it fail.

if(NOT TARGET trainer_cuda_runtime)
  return()
endif()

function(trainer_add_device_program name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(NOT NCCL_INCLUDE_DIR)
    list(FILTER sources EXCLUDE REGEX "nccl[^/]*$")
  endif()
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE test_support)
  target_compile_options(${name}_tests PRIVATE -O0)
endfunction()

trainer_add_device_program(cuda device)
set(device_programs core ops models replicas cuda)

if(TARGET trainer_cuda)
  foreach(program ${device_programs})
    add_test(NAME ${program}_gpu COMMAND ${program}_tests --gtest_brief=1)
    set_tests_properties(${program}_gpu PROPERTIES LABELS gpu SKIP_RETURN_CODE 77 ENVIRONMENT TRAINER_DEVICE=cuda)
  endforeach()
endif()

if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  return()
endif()
find_package(Boost CONFIG QUIET COMPONENTS context)
if(NOT Boost_FOUND)
  message(STATUS "The emulated GPU is left out: it needs Boost.Context, which `./run test` installs")
  return()
endif()
add_subdirectory(../emulator ../emulator)

add_library(trainer_cuda_emulated MODULE ${trainer_cuda_opener})
target_emulated_cuda_sources(trainer_cuda_emulated ${trainer_cuda_kernels})
target_link_libraries(trainer_cuda_emulated PRIVATE trainer_cuda_runtime)

add_executable(first_use first_use.cpp)
target_link_libraries(first_use PRIVATE trainer)

trainer_add_device_program(cuda_runtime emulated)
target_link_libraries(cuda_runtime_tests PRIVATE cuda_emulator)
target_compile_definitions(cuda_runtime_tests PRIVATE FIRST_USE_PROGRAM="$<TARGET_FILE:first_use>")
add_dependencies(cuda_runtime_tests first_use trainer_cuda_emulated)

# Training at full size takes minutes there, and is left to real GPUs.
foreach(program ${device_programs} cuda_runtime)
  add_test(NAME ${program}_emulated COMMAND ${program}_tests --gtest_brief=1 --gtest_filter=-FollowsKeras.*)
  set_tests_properties(${program}_emulated PROPERTIES LABELS emulated
                       ENVIRONMENT "TRAINER_DEVICE=cuda;TRAINER_CUDA_LIBRARY=$<TARGET_FILE:trainer_cuda_emulated>")
endforeach()
set_property(TEST replicas_emulated APPEND PROPERTY ENVIRONMENT CUDA_EMULATOR=devices=4)
