#pragma once

#include <gtest/gtest.h>
#include <unistd.h>

#include <cstdio>
#include <fstream>
#include <sstream>
#include <string>

namespace trainer::test {

inline std::string file_bytes(const std::string& path) {
  return (std::ostringstream() << std::ifstream(path, std::ios::binary).rdbuf()).str();
}

/// A temporary file that is removed with the object.
class ScratchFile {
 public:
  explicit ScratchFile(const std::string& bytes) {
    close(mkstemp(path_.data()));
    std::ofstream(path_, std::ios::binary | std::ios::app) << bytes;
  }
  ~ScratchFile() { std::remove(path_.c_str()); }
  ScratchFile(const ScratchFile&) = delete;
  ScratchFile& operator=(const ScratchFile&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_ = testing::TempDir() + "trainer_XXXXXX";
};

}  // namespace trainer::test
