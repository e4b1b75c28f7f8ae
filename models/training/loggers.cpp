#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "core/fail.h"
#include "data/csv/text.h"
#include "trainer/callbacks.h"
#include "trainer/process.h"

namespace trainer {
namespace {

class Logger : public Callback {
 public:
  using Format = std::string (*)(const Epoch&);

  /// `heading` may be null.
  Logger(std::string path, LoggerOptions options, Format heading, Format line)
      : path_(std::move(path)), options_(options), heading_(heading), line_(line) {}

  // A bad path shows before training, and what the file held stays until there is an epoch to take its place.
  void on_train_begin(FitRun& /*run*/) override {
    if (process_rank() == 0) write(std::ios::app, "");
  }

  void on_epoch_end(FitRun& /*run*/, Epoch& epoch) override {
    if (process_rank() != 0) return;
    std::string text = line_(epoch) + "\n";
    const bool replaces = epoch.number == 1 && !options_.append;
    if (epoch.number == 1 && heading_ != nullptr) {
      const std::string heading = heading_(epoch);
      const std::string earlier = replaces ? "" : first_line();
      if (earlier.empty()) text.insert(0, heading + "\n");
      if (!earlier.empty() && earlier != heading) {
        fail<FileError>("cannot append to {}: its columns are {}, and this run's are {}", path_, earlier, heading);
      }
    }
    write(replaces ? std::ios::trunc : std::ios::app, text);
  }

 private:
  void write(std::ios::openmode mode, const std::string& text) const {
    if (!(std::ofstream(path_, mode) << text << std::flush))
      fail<FileError>("cannot write to {}: {}", path_, std::strerror(errno));
  }

  std::string first_line() const {
    std::string line;
    std::getline(std::ifstream(path_), line);
    if (line.ends_with('\r')) line.pop_back();
    return line;
  }

  std::string path_;
  LoggerOptions options_;
  Format heading_;
  Format line_;
};

auto by_name(const Epoch& epoch) {
  auto entries = epoch.logs.entries;
  std::sort(entries.begin(), entries.end());
  return entries;
}

std::string csv_heading(const Epoch& epoch) {
  std::string line = "epoch";
  for (const auto& [name, value] : by_name(epoch)) line += "," + csv::field_of(name);
  return line;
}

std::string csv_line(const Epoch& epoch) {
  std::string line = std::to_string(epoch.number - 1);
  for (const auto& [name, value] : by_name(epoch)) line += fmt::format(",{}", value);
  return line;
}

}  // namespace

std::shared_ptr<Callback> CSVLogger(const std::string& path, LoggerOptions options) {
  return std::make_shared<Logger>(path, options, csv_heading, csv_line);
}
std::shared_ptr<Callback> JSONLogger(const std::string& path, LoggerOptions options) {
  return std::make_shared<Logger>(path, options, nullptr, Logger::Format{to_json});
}

}  // namespace trainer
