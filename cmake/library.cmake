# libtrainer.so. Every *_cpu.cpp file is compiled once for each instruction set: see ops/kernel/target.h.

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(highway REQUIRED IMPORTED_TARGET libhwy>=1.0.3)
pkg_check_modules(zip REQUIRED IMPORTED_TARGET libzip)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(ZLIB REQUIRED)
find_library(DEFLATE_LIBRARY deflate REQUIRED)
pkg_check_modules(utf8proc REQUIRED libutf8proc)
pkg_search_module(hdf5 REQUIRED hdf5-serial hdf5)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(default_sets Avx2 Avx512)
endif()
set(TRAINER_INSTRUCTION_SETS "${default_sets}" CACHE STRING "Kernels to build beside the portable ones: Avx2, Avx512")

set(modules core ops dist data models)
list(TRANSFORM modules APPEND /*.cpp OUTPUT_VARIABLE patterns)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${patterns})
list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/dist/mpi/module.cpp)
set(kernel_sources ${sources})
list(FILTER kernel_sources INCLUDE REGEX "_cpu\\.cpp$")
list(FILTER sources EXCLUDE REGEX "_cpu\\.cpp$")

# What code needs in order to include the private headers: the library, and its own tests and benchmarks.
add_library(trainer_private INTERFACE)
target_include_directories(trainer_private INTERFACE ${PROJECT_SOURCE_DIR})
target_link_libraries(trainer_private INTERFACE fmt::fmt Threads::Threads)

add_library(trainer SHARED ${sources})
add_library(trainer::trainer ALIAS trainer)
list(TRANSFORM modules REPLACE ".+" "${PROJECT_SOURCE_DIR}/\\0/include" OUTPUT_VARIABLE public_folders)
target_include_directories(trainer PUBLIC ${public_folders})
target_compile_features(trainer PUBLIC cxx_std_20)
target_link_libraries(trainer PRIVATE trainer_private PkgConfig::highway PkgConfig::zip ${CMAKE_DL_LIBS})
target_link_libraries(trainer PRIVATE nlohmann_json::nlohmann_json)
target_link_libraries(trainer PRIVATE ${JPEG_LIBRARIES} ${PNG_LIBRARIES} ${ZLIB_LIBRARIES} ${utf8proc_LINK_LIBRARIES} ${DEFLATE_LIBRARY})
# HDF5 is opened at its first use, by the name that the loader knows it by: see data/hdf5/library.h.
list(FILTER hdf5_LINK_LIBRARIES INCLUDE REGEX "libhdf5[^/]*$")
list(GET hdf5_LINK_LIBRARIES 0 hdf5_file)
execute_process(COMMAND ${CMAKE_OBJDUMP} -p ${hdf5_file} OUTPUT_VARIABLE hdf5_headers COMMAND_ERROR_IS_FATAL ANY)
string(REGEX REPLACE ".*SONAME +([^\n]+).*" "\\1" hdf5_name "${hdf5_headers}")
list(TRANSFORM hdf5_INCLUDE_DIRS PREPEND -isystem OUTPUT_VARIABLE hdf5_options)
file(GLOB hdf5_sources data/hdf5/*.cpp)
set_source_files_properties(models/io/hdf5.cpp ${hdf5_sources} PROPERTIES
  COMPILE_OPTIONS "${hdf5_options}" COMPILE_DEFINITIONS "TRAINER_HDF5_LIBRARY=\"${hdf5_name}\"")
target_link_options(trainer PRIVATE -Wl,-Bsymbolic-functions)

set(highway_Avx2 HWY_BASELINE_TARGETS=HWY_AVX2)
set(highway_Avx512 HWY_BASELINE_TARGETS=HWY_AVX3)

# Compiles `ARGN` as kernels for each instruction set, into `target`.
function(trainer_add_cpu_kernels target)
  foreach(set Portable ${TRAINER_INSTRUCTION_SETS})
    add_library(${target}_${set} OBJECT ${ARGN})
    target_include_directories(${target}_${set} PRIVATE $<TARGET_PROPERTY:trainer,INTERFACE_INCLUDE_DIRECTORIES>)
    target_compile_definitions(${target}_${set} PRIVATE TRAINER_CPU_TARGET=${set} HWY_COMPILE_ONLY_STATIC ${highway_${set}})
    # Kernels mask every floating-point trap, and saying so lets the compiler vectorise a choice between two values.
    target_compile_options(${target}_${set} PRIVATE -fno-trapping-math $<${is_optimised}:-O3> ${kernel_sanitizer_options})
    target_link_libraries(${target}_${set} PRIVATE trainer_private PkgConfig::highway)
    target_link_libraries(${target} PRIVATE ${target}_${set})
  endforeach()
endfunction()

trainer_add_cpu_kernels(trainer ${kernel_sources})
list(JOIN TRAINER_INSTRUCTION_SETS " " built_sets)
set_source_files_properties(models/diagnosis/examinations.cpp PROPERTIES
  COMPILE_DEFINITIONS "TRAINER_VERSION=\"${PROJECT_VERSION}\";TRAINER_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")
set_source_files_properties(core/cpu_backend.cpp PROPERTIES COMPILE_DEFINITIONS "TRAINER_BUILT_SETS=\"${built_sets}\"")
set_source_files_properties(ops/kernel/strided.cpp data/numpy/encoding.cpp data/images/pixels.cpp PROPERTIES
  COMPILE_OPTIONS $<${is_optimised}:-O3>)
set_property(SOURCE data/hdf5/filters.cpp APPEND PROPERTY COMPILE_OPTIONS $<${is_optimised}:-O3>)
