find_package(CLI11 REQUIRED)

add_executable(trainer_cli arguments.cpp commands.cpp diagnosis.cpp images.cpp main.cpp output.cpp sources.cpp tables.cpp)
set_target_properties(trainer_cli PROPERTIES OUTPUT_NAME trainer)
target_link_libraries(trainer_cli PRIVATE trainer CLI11::CLI11)
# All its work is done in the library, and CLI11 is slow to optimise.
target_compile_options(trainer_cli PRIVATE -O0)
