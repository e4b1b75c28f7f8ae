find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  message(STATUS "The benchmarks are left out: they need Google Benchmark, which `./run bench` installs")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *_bench.cpp)
add_executable(trainer_bench ${sources})
target_link_libraries(trainer_bench PRIVATE trainer trainer_private benchmark::benchmark_main)
trainer_add_cpu_kernels(trainer_bench peak_cpu.cpp)
if(TARGET trainer_cuda)
  add_dependencies(trainer_bench trainer_cuda)
endif()

add_executable(trainer_learning learning.cpp)
target_link_libraries(trainer_learning PRIVATE trainer)

add_executable(trainer_streaming streaming.cpp)
target_link_libraries(trainer_streaming PRIVATE trainer)

add_executable(trainer_load_csv load_csv.cpp)
target_link_libraries(trainer_load_csv PRIVATE trainer)

add_executable(trainer_soak soak.cpp)
target_link_libraries(trainer_soak PRIVATE trainer)

find_package(CLI11 REQUIRED)
add_executable(trainer_job job.cpp)
target_link_libraries(trainer_job PRIVATE trainer CLI11::CLI11)
# All its work is done in the library, and CLI11 is slow to optimise.
target_compile_options(trainer_job PRIVATE -O0)
