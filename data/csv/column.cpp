#include "data/csv/column.h"

#include <unordered_map>

#include "core/fail.h"
#include "data/csv/text.h"

namespace trainer::csv {
namespace {

constexpr uint64_t kQuietNaN = uint64_t{0x7FF8} << 48;
/// A column with more categories holds names or free text, where near twins are no sign of a slip.
constexpr size_t kMostKeywords = 1000;

}  // namespace

Rules::Rules(const CsvOptions& given, const Layout& found)
    : options(given), layout(found), format{given.decimal, given.thousands} {
  if (!format.decimal && format.thousands == ',') format.decimal = '.';
  if (!format.decimal && format.thousands == '.') format.decimal = ',';
  for (const std::string& marker : options.missing_markers) {
    std::optional<Number> number = read_number(marker, format);
    if (!number) number = read_number(marker);
    if (number) marker_values.push_back(number->value);
  }
}

double Column::add(std::string_view cell, int64_t line) {
  if (!is_declared_text_ && known_ == nullptr) {
    if (const auto number = read_number(cell, rules_.format); number && !rules_.is_marker(number->value)) {
      ++numbers_;
      if (const auto mark = static_cast<unsigned>(number->mark); (marks_seen_ >> mark & 1U) == 0) {
        marks_seen_ |= 1U << mark;
        marks_[mark] = {cell, line};
      }
      return number->value;
    }
  }
  return std::bit_cast<double>(kQuietNaN | intern(cell, line));
}

uint32_t Column::intern(std::string_view cell, int64_t line) {
  const auto slot_for = [&](uint32_t hash, const auto& matches) -> Slot& {
    size_t place = hash & (slots_.size() - 1);
    while (slots_[place].word_plus_one != 0 && !matches(slots_[place])) place = (place + 1) & (slots_.size() - 1);
    return slots_[place];
  };
  if (2 * words_.size() >= slots_.size()) {
    std::vector<Slot> old(std::max<size_t>(4, 4 * slots_.size()));
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.word_plus_one != 0) slot_for(slot.hash, [](const Slot&) { return false; }) = slot;
    }
  }
  const auto hash = static_cast<uint32_t>(std::hash<std::string_view>()(cell));
  Slot& slot = slot_for(
      hash, [&](const Slot& other) { return other.hash == hash && words_[other.word_plus_one - 1].text == cell; });
  if (slot.word_plus_one == 0) {
    words_.push_back({cell, line});
    slot = {hash, static_cast<uint32_t>(words_.size())};
  }
  ++words_[slot.word_plus_one - 1].count;
  return slot.word_plus_one - 1;
}

void Column::fail_at(const Sighting& cell, const std::string& problem) const {
  fail<FileError>("line {}, column {}: {} {}", cell.line, shown(name_),
                  cell.text.empty() ? "the empty cell" : shown(cell.text), problem);
}

std::string Column::option(std::string_view name, std::string_view value) const {
  const std::string safe = shown(value);
  return spelled(rules_.options, name, std::string_view(safe).substr(1, safe.size() - 2));
}

bool Column::is_missing(std::string_view word) const {
  const auto has = [&](const std::vector<std::string>& list) {
    return std::find(list.begin(), list.end(), word) != list.end();
  };
  if (word.empty() || has(rules_.options.missing_markers)) return true;
  if (!rules_.marker_values.empty()) {
    if (const auto number = read_number(word, rules_.format); number && rules_.is_marker(number->value)) return true;
  }
  return !is_declared_text_ && is_missing_word(word) && (known_ == nullptr || !has(*known_));
}

void Column::settle() {
  slots_ = std::vector<Slot>();
  Words text;
  Words missing;
  for (uint32_t word = 0; word < words_.size(); ++word)
    (is_missing(words_[word].text) ? missing : text).push_back(word);
  is_text_ = is_declared_text_ || known_ != nullptr || !text.empty();
  values_.assign(words_.size(), NAN);
  if (!is_declared_text_ && known_ == nullptr) {
    check_kind(text);
    check_marks();
    check_twins(text);
  }
  const Missing policy = rules_.options.missing;
  if (numbers_ == 0 && text.empty() && policy != Missing::Fill)
    fail<FileError>("the column {} has no values. Leave it out, or give {}.", shown(name_), option("missing", "fill"));
  if (is_text_ && policy == Missing::Fill) {
    for (const uint32_t word : missing) words_[word].text = "";
    text.insert(text.end(), missing.begin(), missing.end());
  } else if (!missing.empty()) {
    settle_missing(missing);
  }
  if (is_text_) settle_text(text);
}

void Column::check_kind(const Words& text) const {
  if (text.empty()) return;
  const Sighting& first = words_[text[0]];
  const std::string as_text = fmt::format("If the column holds categories, give {}.", option("text_columns", name_));
  const bool all_adorned =
      std::all_of(text.begin(), text.end(), [&](uint32_t word) { return is_adorned_number(words_[word].text); });
  if (numbers_ == 0 && !all_adorned) return;
  if (const std::optional<char> mark = thousands_mark(first.text);
      mark && all_adorned && mark != rules_.format.thousands) {
    fail_at(first, fmt::format("has marks between its thousands. To read such numbers, give {}. {}",
                               spelled(rules_.options, "thousands", std::string(1, *mark)), as_text));
  }
  if (rules_.format.decimal && read_number(first.text))
    fail_at(first, fmt::format("does not have the decimal mark '{}' that the options ask for. {}",
                               *rules_.format.decimal, as_text));
  if (all_adorned)
    fail_at(first, "is not a plain number. Save the column without units, currencies and brackets. " + as_text);

  int64_t words = 0;
  for (const uint32_t word : text) words += words_[word].count;
  const Sighting& number = *std::min_element(marks_.begin(), marks_.end(), [](const Sighting& a, const Sighting& b) {
    return static_cast<uint64_t>(a.line - 1) < static_cast<uint64_t>(b.line - 1);
  });
  if (words > numbers_ && text.size() > 1)
    fail_at(number, fmt::format("is a number among {} cells of text. {}", words, as_text));
  fail_at(first,
          fmt::format("is not a finite number, as {} other cells are. If it stands for a missing value give {}, or "
                      "to leave out the line {}. {}",
                      numbers_, option("missing_markers", first.text), option("skip_lines", std::to_string(first.line)),
                      as_text));
}

void Column::check_marks() const {
  const auto first = [&](Mark clear, Mark unclear) -> const Sighting& {
    return marks_[static_cast<size_t>(marks_[static_cast<size_t>(clear)].line != 0 ? clear : unclear)];
  };
  const Sighting& point = first(Mark::Point, Mark::UnclearPoint);
  const Sighting& comma = first(Mark::Comma, Mark::UnclearComma);
  if (point.line != 0 && comma.line != 0) {
    fail_at(comma,
            fmt::format("has a comma, but {} on line {} has a point. If one of them parts thousands, give {} or {}.",
                        shown(point.text), point.line, option("thousands", ","), option("thousands", ".")));
  }
  const Layout& layout = rules_.layout;
  const bool points_are_decimal = !layout.has_decimal_comma && (layout.has_decimal_point || layout.separator != ';');
  const bool commas_are_decimal = !layout.has_decimal_point && layout.has_decimal_comma;
  const auto check = [&](const Sighting& cell, Mark clear, bool is_decimal, std::string_view mark) {
    if (cell.line == 0 || marks_[static_cast<size_t>(clear)].line != 0 || is_decimal) return;
    fail_at(cell, fmt::format("may have a decimal mark or one between thousands. Give {} or {}.",
                              option("decimal", mark), option("thousands", mark)));
  };
  check(point, Mark::Point, points_are_decimal, ".");
  check(comma, Mark::Comma, commas_are_decimal, ",");
}

void Column::check_twins(const Words& text) const {
  if (text.size() > kMostKeywords) return;
  std::unordered_map<std::string, uint32_t> seen;
  for (const uint32_t word : text) {
    std::string key = folded(words_[word].text);
    if (key.ends_with('.')) key.pop_back();
    const Sighting& earlier = words_[seen.try_emplace(key, word).first->second];
    if (earlier.line == words_[word].line || composed(earlier.text) == composed(words_[word].text)) continue;
    fail_at(words_[word],
            fmt::format("looks like {} on line {}, but is spelled otherwise. Spell them alike, or to keep "
                        "them apart give {}.",
                        shown(earlier.text), earlier.line, option("text_columns", name_)));
  }
}

void Column::settle_missing(const Words& missing) {
  const CsvOptions& options = rules_.options;
  int64_t count = 0;
  for (const uint32_t word : missing) {
    count += words_[word].count;
    if (options.missing == Missing::Fill) values_[word] = options.fill_value;
  }
  if (options.missing != Missing::Error) return;
  const Sighting& first = words_[missing[0]];
  const bool may_be_category = is_text_ && !is_declared_text_ && !first.text.empty();
  fail_at(
      first,
      fmt::format("is a missing value{}. To leave out such rows give {}, or to fill them in {}.{}",
                  count > 1 ? fmt::format(", the first of {}", count) : "", option("missing", "drop"),
                  option("missing", "fill"),
                  may_be_category ? fmt::format(" If it is a category, give {}.", option("text_columns", name_)) : ""));
}

void Column::settle_text(const Words& text) {
  const CsvOptions& options = rules_.options;
  if (options.vocabulary && known_ == nullptr && options.unseen != Unseen::Add) {
    fail_at(words_[text[0]], fmt::format("is text, but the vocabulary has no such column, so the model was not trained "
                                         "on its categories. To give them ids all the same, give {}.",
                                         option("unseen", "add")));
  }
  const std::string advice =
      fmt::format("is not UTF-8. Name the file's encoding, as in {}.", option("encoding", "Windows-1252"));
  if (!composed(name_)) fail<FileError>("the name {} {}", shown(name_), advice);
  std::unordered_map<std::string_view, size_t> ids;
  if (known_ != nullptr) {
    categories_ = *known_;
    for (const std::string& category : *known_) ids.emplace(category, ids.size());
    if (ids.size() != known_->size()) fail<FileError>("the vocabulary lists a category of {} twice", shown(name_));
  }

  std::vector<std::pair<std::string, uint32_t>> unseen;
  if (known_ == nullptr) unseen.reserve(text.size());
  for (const uint32_t word : text) {
    std::optional<std::string> category = composed(words_[word].text);
    if (!category) fail_at(words_[word], advice);
    if (const auto found = ids.find(*category); found != ids.end()) {
      values_[word] = static_cast<double>(found->second);
    } else if (known_ == nullptr || options.unseen == Unseen::Add) {
      unseen.emplace_back(std::move(*category), word);
    } else if (options.unseen == Unseen::Error) {
      std::string list;
      for (size_t id = 0; id < std::min<size_t>(known_->size(), 20); ++id)
        list += (id == 0 ? "" : ", ") + shown((*known_)[id]);
      fail_at(words_[word],
              fmt::format("is not among the vocabulary's {} categories: {}{}. To leave out such rows give {}, "
                          "or for a new id {}.",
                          known_->size(), list, known_->size() > 20 ? ", ..." : "", option("unseen", "drop"),
                          option("unseen", "add")));
    }
  }

  // Sorting keys of the first bytes in which they differ moves little, and seldom looks at the text.
  struct Key {
    uint64_t bytes;
    size_t place;
  };
  size_t shared = unseen.empty() ? 0 : unseen[0].first.size();
  for (const auto& [category, word] : unseen)
    shared = std::mismatch(category.begin(), category.end(), unseen[0].first.begin(), unseen[0].first.begin() + shared)
                 .first -
             category.begin();
  std::vector<Key> keys(unseen.size());
  for (size_t place = 0; place < keys.size(); ++place) {
    const std::string& category = unseen[place].first;
    keys[place].place = place;
    for (size_t i = shared; i < shared + 8; ++i)
      keys[place].bytes = keys[place].bytes << 8U | (i < category.size() ? static_cast<uint8_t>(category[i]) : 0);
  }
  const auto precedes = [&](const Key& a, const Key& b) {
    return a.bytes != b.bytes ? a.bytes < b.bytes : unseen[a.place].first < unseen[b.place].first;
  };
  if (!std::is_sorted(keys.begin(), keys.end(), precedes)) std::sort(keys.begin(), keys.end(), precedes);
  categories_.reserve(categories_.size() + keys.size());
  for (const Key& key : keys) {
    auto& [category, word] = unseen[key.place];
    if (categories_.empty() || categories_.back() != category) categories_.push_back(std::move(category));
    values_[word] = static_cast<double>(categories_.size() - 1);
  }
}

}  // namespace trainer::csv
