// A program that names no device, for the tests of what happens at start. With an argument it asks the doctor.
#include <iostream>

#include "trainer/doctor.h"
#include "trainer/ops.h"

int main(int argc, char** /*argv*/) {
  using namespace trainer;
  if (argc > 1) return std::cout << to_string(doctor()) << '\n', 0;
  try {
    for (const int64_t size : {2, 3}) std::cout << sum(ones({size})).item() << ' ';
    std::cout << "on " << to_string(current_device()) << ", with " << memory_use().reserved / 1024 << " KiB\n";
  } catch (const DeviceError& error) {
    std::cout << "DeviceError: " << error.what() << '\n';
  } catch (const UsageError& error) {
    std::cout << "UsageError: " << error.what() << '\n';
  }
}
