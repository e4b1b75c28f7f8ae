#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <map>
#include <string>
#include <utility>

#include "core/fail.h"

namespace trainer::pipeline {

/// The files of one data set. One that came twice would be on both sides of a split.
class DistinctFiles {
 public:
  explicit DistinctFiles(const char* operation) : operation_(operation) {}

  /// Gives a path that still holds when the working folder changes. A missing file is left for its reader to report.
  std::string add(const std::string& path) {
    struct stat status {};
    if (stat(path.c_str(), &status) != 0) return path;
    if (const auto [earlier, is_new] = paths_.try_emplace({status.st_dev, status.st_ino}, path); !is_new) {
      fail<FileError>("{}: '{}' and '{}' are the same file, so a split could have it on both sides. Leave one out.",
                      operation_, earlier->second, path);
    }
    std::error_code error;
    const std::filesystem::path absolute = std::filesystem::absolute(path, error);
    if (error) fail<FileError>("{}: '{}': the working folder cannot be found: {}", operation_, path, error.message());
    return absolute;
  }

 private:
  const char* operation_;
  std::map<std::pair<dev_t, ino_t>, std::string> paths_;
};

}  // namespace trainer::pipeline
