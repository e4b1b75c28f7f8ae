#include "data/csv/number.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <string>

namespace trainer::csv {
namespace {

constexpr std::string_view kMinusSign = "\u2212";
constexpr std::array<std::string_view, 2> kNoBreakSpaces = {"\u00A0", "\u202F"};

bool is_digit(char byte) { return byte >= '0' && byte <= '9'; }

size_t leading_digits(std::string_view text) {
  size_t count = 0;
  while (count < text.size() && is_digit(text[count])) ++count;
  return count;
}

[[gnu::flatten]] bool read_plain(std::string_view cell, const NumberFormat& format, Number& number) {
  const char* end = cell.data() + cell.size();
  // The sign is taken apart from the rest, and with no branch, as it is often a matter of chance.
  const auto negative = static_cast<uint64_t>(cell[0] == '-');
  const char* first = cell.data() + (negative | static_cast<uint64_t>(cell[0] == '+'));
  const size_t digits = leading_digits({first, end});
  const char* place = first + digits;
  const bool has_comma = end - place > 1 && *place == ',';
  const bool has_mark = has_comma || (place != end && *place == '.');
  if (digits == 0 && !has_mark) return false;
  double value = NAN;
  const fast_float::parse_options options(fast_float::chars_format::general,
                                          format.decimal.value_or(has_comma ? ',' : '.'));
  if (fast_float::from_chars_advanced(first, end, value, options).ptr != end || !std::isfinite(value)) return false;
  const bool has_three = end - place == 4 && leading_digits({place + 1, end}) == 3;
  number.value = with_sign(value, negative);
  number.mark = has_mark && !format.decimal ? mark_of(*place, digits, *first == '0', has_three ? 3 : 0) : Mark::None;
  return true;
}

/// With a plain minus sign and plain spaces.
std::string simplified(std::string_view cell) {
  std::string text;
  while (!cell.empty()) {
    std::string_view piece = cell.substr(0, 1);
    if (cell.starts_with(kMinusSign)) piece = kMinusSign;
    for (const std::string_view space : kNoBreakSpaces) piece = cell.starts_with(space) ? space : piece;
    text += piece.size() == 1 ? piece[0] : piece == kMinusSign ? '-' : ' ';
    cell.remove_prefix(piece.size());
  }
  return text;
}

/// Takes out each `mark` that stands before a group of three digits in the whole part.
std::string ungrouped(std::string_view text, char mark) {
  const size_t sign = text.starts_with('-') || text.starts_with('+') ? 1 : 0;
  const size_t digits = leading_digits(text.substr(sign));
  if (digits == 0 || digits > 3 || text[sign] == '0') return std::string(text);
  std::string plain(text.substr(0, sign + digits));
  text.remove_prefix(plain.size());
  for (; text.starts_with(mark) && leading_digits(text.substr(1)) == 3; text.remove_prefix(4))
    plain += text.substr(1, 3);
  return plain.append(text);
}

/// From the first digit to the last.
std::string_view core_of(std::string_view text) {
  const size_t first = text.find_first_of("0123456789");
  return first == std::string_view::npos ? "" : text.substr(first, text.find_last_of("0123456789") + 1 - first);
}

}  // namespace

bool read_number(std::string_view cell, const NumberFormat& format, Number& number) {
  if (cell.empty()) return false;
  if (read_plain(cell, format, number)) return true;
  const bool is_true = cell == "True" || cell == "TRUE" || cell == "true";
  number = {is_true ? 1.0 : 0.0, Mark::None};
  if (is_true || cell == "False" || cell == "FALSE" || cell == "false") return true;
  if (format.thousands) return read_plain(ungrouped(simplified(cell), *format.thousands), format, number);
  return cell.starts_with(kMinusSign) && read_plain(simplified(cell), format, number);
}

bool is_missing_word(std::string_view cell) {
  static constexpr auto kWords =
      std::to_array<std::string_view>({"", "NA", "N/A", "n/a", "NaN", "nan", "-NaN", "-nan", "NULL", "null", "None",
                                       "<NA>", "#N/A", "#NA", "#N/A N/A", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN"});
  return cell.size() <= 8 && std::find(kWords.begin(), kWords.end(), cell) != kWords.end();
}

std::optional<char> thousands_mark(std::string_view cell) {
  const std::string text = simplified(core_of(cell));
  if (read_number(text)) return std::nullopt;
  for (const char mark : {',', '.', ' ', '\''}) {
    const std::string plain = ungrouped(text, mark);
    if (plain.find(mark) == std::string::npos && read_number(plain)) return mark;
  }
  return std::nullopt;
}

bool is_adorned_number(std::string_view cell) {
  const std::string_view core = core_of(cell);
  if (core.empty() || (!read_number(core) && !thousands_mark(core))) return false;
  const std::string_view before(cell.data(), core.data());
  const std::string_view after = cell.substr(before.size() + core.size());
  if (after == "st" || after == "nd" || after == "rd" || after == "th" || after.size() > 10) return false;
  // The bytes of signs, and of the commoner currencies.
  return before.find_first_not_of("+-(.' $\u2212\u20AC\u00A3\u00A5\u00A0") == std::string_view::npos;
}

}  // namespace trainer::csv
