#include "data/csv/names.h"

#include <charconv>

#include "core/fail.h"
#include "data/csv/text.h"

namespace trainer::csv {
namespace {

constexpr std::string_view kByPosition = "column";

}  // namespace

Names::Names(std::vector<std::string> header, std::string hint) : header_(std::move(header)), hint_(std::move(hint)) {
  const auto add = [](Index& index, const std::string& key, size_t column) {
    auto& [first, second] = index.try_emplace(key, column, column).first->second;
    if (first == second) second = column;
  };
  for (size_t column = 0; column < size(); ++column) {
    if (!is_named(column)) continue;
    add(exact_, header_[column], column);
    add(loose_, folded(header_[column]), column);
  }
}

std::string Names::operator[](size_t column) const {
  const auto found = exact_.find(header_[column]);
  if (found != exact_.end() && found->second.first == found->second.second) return header_[column];
  return fmt::format("{}{}", kByPosition, column + 1);
}

std::optional<size_t> Names::find(const std::string& name) const {
  const auto only = [&](std::pair<size_t, size_t> columns) {
    const auto [first, second] = columns;
    if (first == second) return first;
    fail<FileError>("{0} fits two columns, {1} and {2}. Ask for one by its position: {3}{4} or {3}{5}.", shown(name),
                    shown(header_[first]), shown(header_[second]), kByPosition, first + 1, second + 1);
  };
  if (const auto found = exact_.find(name); found != exact_.end()) return only(found->second);
  const std::string key = folded(name);
  if (const auto found = loose_.find(key); found != loose_.end()) return only(found->second);
  if (!key.starts_with(kByPosition)) return std::nullopt;
  size_t position = 0;
  const char* end = key.data() + key.size();
  if (std::from_chars(key.data() + kByPosition.size(), end, position).ptr != end || position == 0 || position > size())
    return std::nullopt;
  return position - 1;
}

std::vector<size_t> Names::select(const std::vector<std::string>& wanted) const {
  const auto known = [&](const std::string& name) {
    const std::optional<size_t> column = find(name);
    if (!column) fail_unknown(name);
    return *column;
  };
  std::vector<size_t> columns;
  for (const std::string& name : wanted) {
    const size_t dots = name.find("..");
    const bool is_range = dots != std::string::npos && !find(name);
    const size_t first = known(is_range ? name.substr(0, dots) : name);
    const size_t last = is_range ? known(name.substr(dots + 2)) : first;
    if (last < first) fail<FileError>("the range {} runs backwards. Name the earlier column first.", shown(name));
    for (size_t column = first; column <= last; ++column) columns.push_back(column);
  }
  return columns;
}

void Names::fail_unknown(const std::string& name) const {
  constexpr size_t kMostListed = 100;
  std::string list;
  for (size_t column = 0; column < std::min(size(), kMostListed); ++column)
    list += (column == 0 ? "" : ", ") + shown(is_named(column) ? header_[column] : (*this)[column]);
  if (size() > kMostListed) list += fmt::format(" and {} more", size() - kMostListed);
  fail<FileError>("it has no column {}. It has {}. {}", shown(name), list, hint_);
}

}  // namespace trainer::csv
