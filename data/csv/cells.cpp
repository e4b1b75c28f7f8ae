#include "data/csv/cells.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace trainer::csv {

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

double Cells::add_word(std::string_view cell, int64_t line) {
  const auto slot_for = [&](uint32_t hash, const auto& matches) -> Slot& {
    size_t place = hash & (slots_.size() - 1);
    while (slots_[place].word_plus_one != 0 && !matches(slots_[place])) place = (place + 1) & (slots_.size() - 1);
    return slots_[place];
  };
  if (2 * words.size() >= slots_.size()) {
    LargeVector<Slot> old(std::max<size_t>(8, 4 * slots_.size()));
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.word_plus_one != 0) slot_for(slot.hash, [](const Slot&) { return false; }) = slot;
    }
    words.reserve(slots_.size() / 2);
  }
  const auto hash = static_cast<uint32_t>(XXH3_64bits(cell.data(), cell.size()));
  Slot& slot = slot_for(
      hash, [&](const Slot& other) { return other.hash == hash && words[other.word_plus_one - 1].text == cell; });
  if (slot.word_plus_one == 0) {
    words.push_back({cell, line});
    slot = {hash, static_cast<uint32_t>(words.size())};
  }
  ++words[slot.word_plus_one - 1].count;
  constexpr uint64_t kQuietNaN = uint64_t{0x7FF8} << 48;
  return std::bit_cast<double>(kQuietNaN | (slot.word_plus_one - 1));
}

}  // namespace trainer::csv
