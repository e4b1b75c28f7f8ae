// Goes once through shuffled batches of 32 from one folder of HDF5 files for each class, and prints the rows per second
// and the peak memory in MiB. With `fit`, a linear model trains on them.
// usage: trainer_streaming read|fit WORKERS ARRAY FOLDER FOLDER...

#include <sys/resource.h>
#include <trainer/hdf5.h>
#include <trainer/trainer.h>

#include <chrono>
#include <cstdio>

using namespace trainer;

int main(int argc, char** argv) try {
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  if (arguments.size() < 5) throw UsageError("give read or fit, the workers, the array's name and the folders");
  const auto start = std::chrono::steady_clock::now();
  const std::vector<std::string> folders(arguments.begin() + 3, arguments.end());
  const Dataset rows = hdf5_class_dataset(folders, {arguments[2]});
  const Dataset batches = rows.shuffle().batch(32).prefetch({.workers = std::stoi(arguments[1])});
  if (arguments[0] == "fit") {
    const Model model = Sequential(Input(rows.read().next().value()[0].shape()),
                                   {Flatten(), Dense(std::ssize(folders), {.activation = Activation::Softmax})});
    model.compile({.optimizer = Adam(), .loss = SparseCategoricalCrossentropy()});
    model.fit(batches, {.verbose = false});
  } else {
    for (DatasetReader reader = batches.read(); reader.next();) continue;
  }
  const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  std::printf("%.0f %ld\n", static_cast<double>(rows.size().value_or(0)) / time.count(), usage.ru_maxrss / 1024);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}
