find_package(CLI11 REQUIRED)

add_library(example_command_line OBJECT command_line.cpp)
target_link_libraries(example_command_line PUBLIC trainer PRIVATE CLI11::CLI11)
# It parses a few arguments once, and optimising CLI11 would take longer than building all the examples.
target_compile_options(example_command_line PRIVATE -O0)

add_custom_target(trainer_examples)
if(TARGET trainer_cuda)
  add_dependencies(example_command_line trainer_cuda)  # So that building one example gives it the GPU.
endif()
foreach(example lstm_embedding gru_stack telescope_cnn regularized_cnn skeleton_lstm yolo_inference
                device_preprocessing mirrored_gru memory_usage)
  add_executable(${example} ${example}.cpp)
  target_link_libraries(${example} PRIVATE example_command_line)
  add_dependencies(trainer_examples ${example})
endforeach()
