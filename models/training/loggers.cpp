#include <algorithm>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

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
    if (process_rank() != 0) return;
    write(std::ios::app, "");
    start_ = options_.append && is_file() ? static_cast<int64_t>(std::filesystem::file_size(path_)) : 0;
    written_.clear();
    epochs_ = 0;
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
    written_ += text;
    epochs_ = epoch.number;
  }

  void keep_state(KeptState& state) override {
    state("start", start_);
    state("written", written_);
    state("epochs", epochs_);
    if (state.reading() && process_rank() == 0 && is_file() && (options_.append || epochs_ > 0)) rewind();
  }

 private:
  bool is_file() const {
    std::error_code unknown;
    return std::filesystem::is_regular_file(path_, unknown);
  }

  /// Leaves in the file all that this run wrote before its checkpoint, and nothing that it wrote after.
  void rewind() {
    const std::string found = (std::ostringstream() << std::ifstream(path_).rdbuf()).str();
    std::string wanted = written_;
    if (options_.append) {
      const size_t start = std::min<size_t>(start_, found.size());
      const std::string_view own = std::string_view(found).substr(start);
      const bool is_whole = own.starts_with(written_);
      if (!is_whole && !written_.starts_with(own)) return;  // It is another file by now.
      wanted = found.substr(0, start) + written_ + (is_whole ? without_later_epochs(own.substr(written_.size())) : "");
      start_ = static_cast<int64_t>(start);
    }
    const auto common = std::ranges::mismatch(wanted, found).in1 - wanted.begin();
    std::error_code error;
    std::filesystem::resize_file(path_, common, error);
    if (error) fail<FileError>("cannot write to {}: {}", path_, error.message());
    write(std::ios::app, wanted.substr(common));
  }

  /// What follows them was appended by another run, and stays.
  std::string without_later_epochs(std::string_view text) const {
    const auto drop_line = [&](const std::string& like) {
      const size_t end = text.find('\n');
      const bool drops =
          !text.empty() && (end == std::string::npos || text.starts_with(like.substr(0, like.find(',')) + ","));
      if (drops) text.remove_prefix(end == std::string::npos ? text.size() : end + 1);
      return drops;
    };
    if (heading_ != nullptr && start_ == 0 && epochs_ == 0) drop_line(heading_({}));
    for (Epoch next{.number = epochs_ + 1, .logs = {}}; drop_line(line_(next));) ++next.number;
    return std::string(text);
  }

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
  int64_t start_ = 0;  // Where this run's part of the file begins.
  std::string written_;
  int64_t epochs_ = 0;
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
