// Prints the least milliseconds that it takes to load a CSV file and get each column. compare_csv.py runs it.

#include <trainer/csv.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iostream>

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("give a file and a count of repeats");
  double least = INFINITY;
  for (int repeat = std::stoi(argv[2]); repeat > 0; --repeat) {
    const auto start = std::chrono::steady_clock::now();
    const trainer::CsvTable table = trainer::load_csv(argv[1], {.missing = trainer::Missing::Fill});
    const trainer::Tensor all = table.matrix(table.names(), trainer::DType::Float64);
    least =
        std::min(least, std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count());
  }
  std::cout << least << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
