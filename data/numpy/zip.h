#pragma once

#include <zip.h>

#include <memory>
#include <string>
#include <vector>

#include "data/numpy/header.h"
#include "data/numpy/source.h"

namespace trainer::numpy {

using Archive = std::unique_ptr<zip_t, decltype(&zip_discard)>;

/// Throws a FileError if it is cut off or damaged.
Archive open_archive(const std::string& path);

/// One file of an archive.
class MemberSource final : public Source {
 public:
  /// Throws an UnusableArray unless the member is stored or deflated, with no encryption.
  MemberSource(zip_t* archive, const zip_stat_t& member, uint64_t archive_bytes);

  /// libzip compares the checksum only once it is asked for more than there is.
  void verify_end();

 private:
  int64_t read_some(std::span<std::byte> bytes) override;

  std::unique_ptr<zip_file_t, decltype(&zip_fclose)> file_{nullptr, zip_fclose};
};

struct NewMember {
  std::string name;
  Source* content;
};

/// Replaces the file at `path`. The same members give the same bytes.
void write_archive(const std::string& path, const std::vector<NewMember>& members, bool compressed = false);

}  // namespace trainer::numpy
