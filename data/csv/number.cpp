#include "data/csv/number.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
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

/// A float64 as programs print it in full, from the digits before its mark and the text after it, in a cell of 16
/// characters or more. It takes no branch on the count of digits, which is a matter of chance. False if it cannot tell.
bool read_long_number(std::string_view whole, std::string_view decimals, double& value) {
  static constexpr auto kPowers = [] {
    std::array<uint64_t, 20> powers{1};
    for (size_t i = 1; i < powers.size(); ++i) powers[i] = 10 * powers[i - 1];
    return powers;
  }();
  if (std::numeric_limits<long double>::digits != 64 || decimals.size() < 9 || whole.size() + decimals.size() > 19)
    return false;
  const char* end = decimals.data() + decimals.size();
  const size_t in_middle = std::min<size_t>(decimals.size() - 8, 8);
  const size_t in_front = decimals.size() - 8 - in_middle;
  const uint64_t front = (eight_bytes(decimals.data()) ^ each_byte('0')) << 8U << (56 - 8 * in_front);
  const uint64_t middle = (eight_bytes(end - 16) ^ each_byte('0')) & ~uint64_t{0} << (64 - 8 * in_middle);
  const uint64_t back = eight_bytes(end - 8) ^ each_byte('0');
  if ((non_digits(front) | non_digits(middle) | non_digits(back)) != 0) return false;
  uint64_t digits = 0;
  for (const char digit : whole) digits = 10 * digits + (digit - '0');
  digits = digits * kPowers[decimals.size()] + value_of_digits(front) * kPowers[16] +
           value_of_digits(middle) * kPowers[8] + value_of_digits(back);
  // Both are exact with 64 bits. Rounding their quotient again is right unless it lies halfway between two doubles.
  const long double quotient = static_cast<long double>(digits) / static_cast<long double>(kPowers[decimals.size()]);
  value = static_cast<double>(quotient);
  return (eight_bytes(reinterpret_cast<const char*>(&quotient)) & 0x7FFU) != 0x400;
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
  const bool is_read = cell.size() >= 16 && has_mark && *place == options.decimal_point &&
                       read_long_number({first, place}, {place + 1, end}, value);
  if (!is_read && (fast_float::from_chars_advanced(first, end, value, options).ptr != end || !std::isfinite(value)))
    return false;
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
