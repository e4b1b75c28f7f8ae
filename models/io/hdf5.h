#pragma once

#include <cstdlib>
#include <memory>
#include <set>

#include "models/io/array_store.h"

namespace trainer {

inline constexpr std::string_view kHdf5Magic = "\x89HDF\r\n\x1a\n";

/// An HDF5 file of plain numeric arrays. One with links, external storage or filters is refused when it is opened.
class Hdf5File : public ArrayStore {
 public:
  explicit Hdf5File(const std::string& path);
  /// `image` must outlive it.
  explicit Hdf5File(std::span<const std::byte> image);
  ~Hdf5File() override;

  Tensor read(const std::string& name, DType dtype) const override;
  bool has_group(const std::string& name) const { return groups_.contains(name); }
  /// An attribute of a group, where "" is the root. Empty if there is none.
  std::vector<std::string> texts(const std::string& group, const std::string& attribute) const;

 private:
  void list_all();
  void list(int64_t group, const std::string& path, int depth);
  void add_array(int64_t array, const std::string& path);

  int64_t file_ = -1;
  int64_t bytes_ = 0;
  int64_t claimed_bytes_ = 0;
  std::set<std::string> groups_;
};

/// An HDF5 file in memory with these arrays and these groups, which may be empty.
class Hdf5Image {
 public:
  Hdf5Image(const NamedTensors& arrays, const std::vector<std::string>& groups);

  std::string_view bytes() const { return {static_cast<const char*>(memory_.get()), size_}; }

 private:
  /// Has HDF5 write to `memory_`, which saves a copy.
  void lend_memory(int64_t access);

  std::unique_ptr<void, void (*)(void*)> memory_{nullptr, std::free};
  size_t size_ = 0;
};

}  // namespace trainer
