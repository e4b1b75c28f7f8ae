find_package(GTest QUIET)
find_package(rapidcheck QUIET)
if(NOT GTest_FOUND OR NOT rapidcheck_FOUND)
  message(STATUS "The tests are left out: they need GoogleTest and RapidCheck, which `./run test` installs")
  return()
endif()

if(NOT TRAINER_FIXTURES_ROOT)  # The GPU bundle has its own copies.
  set(TRAINER_FIXTURES_ROOT ${PROJECT_SOURCE_DIR})
endif()

add_library(test_support OBJECT support/array.cpp support/launch.cpp support/main.cpp)
target_link_libraries(test_support PUBLIC trainer trainer_private GTest::gtest)
if(TARGET trainer_mpi AND MPIEXEC_EXECUTABLE)
  set_source_files_properties(support/launch.cpp PROPERTIES COMPILE_DEFINITIONS TRAINER_MPIEXEC="${MPIEXEC_EXECUTABLE}")
endif()

# One program for each module, from every source in its folder.
function(trainer_add_tests module)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${module}/*.cpp)
  if(TRAINER_SANITIZERS STREQUAL "thread")
    trainer_keep_threaded_tests(sources)
    if(NOT sources)
      return()
    endif()
  endif()
  add_executable(${module}_tests ${sources})
  target_link_libraries(${module}_tests PRIVATE test_support ${ARGN})
  target_compile_definitions(${module}_tests PRIVATE TRAINER_SOURCE_DIR="${TRAINER_FIXTURES_ROOT}")
  # Test code spends far longer in the compiler than it runs.
  target_compile_options(${module}_tests PRIVATE -O0)
  add_test(NAME ${module} COMMAND ${module}_tests --gtest_brief=1)
endfunction()

trainer_add_tests(core rapidcheck)
trainer_add_tests(ops)
trainer_add_tests(dist)
trainer_add_tests(data)
trainer_add_tests(models PkgConfig::zip)
trainer_add_tests(replicas)
trainer_add_tests(diagnosis nlohmann_json::nlohmann_json)
set_source_files_properties(diagnosis/watchdog_test.cpp PROPERTIES COMPILE_OPTIONS "${hdf5_options}")
trainer_add_tests(keras)

if(TRAINER_EXAMPLES AND TRAINER_CLI)
  trainer_add_tests(programs)
  target_compile_definitions(programs_tests PRIVATE TRAINER_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  add_dependencies(programs_tests trainer_cli trainer_examples)
endif()

# `./run fuzz` links these objects: see fuzz/fuzz.py.
if(NOT TRAINER_SANITIZERS)
  file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.cpp)
  add_library(fuzz_targets OBJECT ${fuzz_sources})
  target_link_libraries(fuzz_targets PRIVATE trainer trainer_private)
  target_compile_options(fuzz_targets PRIVATE -O0)
endif()

add_subdirectory(cuda)
