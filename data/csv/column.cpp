#include "data/csv/column.h"

#include <unordered_map>

#include "core/fail.h"
#include "data/csv/sorted_words.h"
#include "data/csv/text.h"

namespace trainer::csv {
namespace {

/// A column with more categories holds names or free text, where near twins are no sign of a slip.
constexpr size_t kMostKeywords = 1000;

}  // namespace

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

bool Column::is_empty() const {
  return numbers_ == 0 &&
         std::all_of(words_.begin(), words_.end(), [](const Sighting& word) { return word.text.empty(); });
}

void Column::settle(const std::vector<const Cells*>& pieces) {
  size_t count = 0;
  for (const Cells* piece : pieces) count += piece->words.size();
  words_.reserve(count);
  for (const Cells* piece : pieces) {
    numbers_ += piece->numbers;
    words_.insert(words_.end(), piece->words.begin(), piece->words.end());
    for (size_t i = 0; i < marks_.size(); ++i) marks_[i] = marks_[i].line != 0 ? marks_[i] : piece->marks[i];
  }
  Words text;
  Words missing;
  for (uint32_t word = 0; word < words_.size(); ++word)
    (is_missing(words_[word].text) ? missing : text).push_back(word);
  is_text_ = must_be_text() || !text.empty();
  values_.assign(words_.size(), NAN);
  if (!must_be_text()) {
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
  const auto differs = [&](uint32_t word) { return words_[word].text != first.text; };
  if (words > numbers_ && std::any_of(text.begin(), text.end(), differs))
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
  std::unordered_map<std::string, const Sighting*> seen;
  std::pair<const Sighting*, const Sighting*> twins;
  for (const uint32_t place : text) {
    const Sighting& word = words_[place];
    std::string key = folded(word.text);
    if (key.ends_with('.')) key.pop_back();
    const Sighting* earlier = seen.try_emplace(key, &word).first->second;
    if (seen.size() > kMostKeywords) return;
    if (twins.first == nullptr && earlier->text != word.text && composed(earlier->text) != composed(word.text))
      twins = {earlier, &word};
  }
  if (twins.first == nullptr) return;
  fail_at(*twins.second,
          fmt::format(
              "looks like {} on line {}, but is spelled otherwise. Spell them alike, or to keep them apart give {}.",
              shown(twins.first->text), twins.first->line, option("text_columns", name_)));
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

void Column::settle_text(Words& text) {
  const CsvOptions& options = rules_.options;
  if (options.vocabulary && known_ == nullptr && options.unseen != Unseen::Add) {
    fail_at(words_[text[0]], fmt::format("is text, but the vocabulary has no such column, so the model was not trained "
                                         "on its categories. To give them ids all the same, give {}.",
                                         option("unseen", "add")));
  }
  const std::string advice =
      fmt::format("is not UTF-8. Name the file's encoding, as in {}.", option("encoding", "Windows-1252"));
  if (!composed(name_)) fail<FileError>("the name {} {}", shown(name_), advice);
  for (const uint32_t word : text) {
    if (is_ascii(words_[word].text)) continue;
    std::optional<std::string> category = composed(words_[word].text);
    if (!category) fail_at(words_[word], advice);
    if (*category != words_[word].text) words_[word].text = respelled_.emplace_front(std::move(*category));
  }
  if (known_ == nullptr) return add_categories(text);

  categories_ = *known_;
  std::unordered_map<std::string_view, size_t> ids;
  for (const std::string& category : *known_) ids.emplace(category, ids.size());
  if (ids.size() != known_->size()) fail<FileError>("the vocabulary lists a category of {} twice", shown(name_));
  std::erase_if(text, [&](uint32_t word) {
    const auto found = ids.find(words_[word].text);
    if (found != ids.end()) values_[word] = static_cast<double>(found->second);
    return found != ids.end();
  });
  if (options.unseen == Unseen::Add) return add_categories(text);
  if (options.unseen == Unseen::Drop || text.empty()) return;
  constexpr size_t kMostListed = 20;
  std::string list;
  for (size_t id = 0; id < std::min(known_->size(), kMostListed); ++id)
    list += (id == 0 ? "" : ", ") + shown((*known_)[id]);
  fail_at(words_[text[0]],
          fmt::format(
              "is not among the vocabulary's {} categories: {}{}. To leave out such rows give {}, or for a new id {}.",
              known_->size(), list, known_->size() > kMostListed ? ", ..." : "", option("unseen", "drop"),
              option("unseen", "add")));
}

void Column::add_categories(const Words& words) {
  const LargeVector<SortKey> keys = sorted_words(words_, words);
  categories_.reserve(categories_.size() + keys.size());
  for (size_t i = 0; i < keys.size(); ++i) {
    // In this order the words lie all over the memory.
    if (i + 32 < keys.size()) {
      __builtin_prefetch(&words_[keys[i + 32].word]);
      __builtin_prefetch(words_[keys[i + 16].word].text.data());
    }
    if (!keys[i].repeats) categories_.emplace_back(words_[keys[i].word].text);
    values_[keys[i].word] = static_cast<double>(categories_.size() - 1);
  }
}

}  // namespace trainer::csv
