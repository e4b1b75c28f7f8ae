#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

namespace trainer::csv {

/// Finds a file's columns by what users call them.
class Names {
 public:
  /// `header` has a name for each column, which may be empty. `hint` ends the error for an unknown one.
  explicit Names(std::vector<std::string> header = {}, std::string hint = {});

  size_t size() const { return header_.size(); }
  bool is_named(size_t column) const { return !header_[column].empty(); }
  /// A name that finds this column and no other.
  std::string operator[](size_t column) const;

  /// Throws if it fits several.
  std::optional<size_t> find(const std::string& name) const;
  /// With ranges spread out. Throws unless each is found.
  std::vector<size_t> select(const std::vector<std::string>& wanted) const;

 private:
  /// The first two columns with a key. They are equal if there is only one.
  using Index = std::unordered_map<std::string, std::pair<size_t, size_t>>;
  [[noreturn]] void fail_unknown(const std::string& name) const;

  std::vector<std::string> header_;
  std::string hint_;
  Index exact_;
  Index loose_;
};

}  // namespace trainer::csv
