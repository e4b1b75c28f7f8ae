# libtrainer_mpi.so, which libtrainer opens when a launcher has started several processes.

option(TRAINER_MPI "Build the MPI module if MPI is found" ON)

set(version_definition TRAINER_VERSION="${PROJECT_VERSION}")
set_source_files_properties(dist/mpi_loader.cpp dist/mpi/module.cpp PROPERTIES COMPILE_DEFINITIONS ${version_definition})

# ThreadSanitizer cannot see how MPI orders its own threads.
if(NOT TRAINER_MPI OR TRAINER_SANITIZERS MATCHES thread)
  return()
endif()
set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI 3 QUIET COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(STATUS "MPI was not found, so this build's replicas stay in one process")
  return()
endif()

add_library(trainer_mpi MODULE dist/mpi/module.cpp)
target_include_directories(trainer_mpi PRIVATE ${PROJECT_SOURCE_DIR})
target_link_libraries(trainer_mpi PRIVATE MPI::MPI_CXX)
add_dependencies(trainer trainer_mpi)
