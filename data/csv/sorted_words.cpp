// A column of names or dates has as many words as rows. A radix sort of short keys seldom looks at their text.

#include "data/csv/sorted_words.h"

#include <numeric>

namespace trainer::csv {
namespace {

void sort_by_bytes(LargeVector<SortKey>& keys) {
  if (std::is_sorted(keys.begin(), keys.end(), [](SortKey a, SortKey b) { return a.bytes < b.bytes; })) return;
  LargeVector<SortKey> other(keys.size());
  for (int shift = 0; shift < 64; shift += 8) {
    std::array<uint32_t, 256> places{};
    for (const SortKey& key : keys) ++places[key.bytes >> shift & 0xFF];
    if (places[keys[0].bytes >> shift & 0xFF] == keys.size()) continue;
    std::exclusive_scan(places.begin(), places.end(), places.begin(), uint32_t{0});
    for (const SortKey& key : keys) other[places[key.bytes >> shift & 0xFF]++] = key;
    keys.swap(other);
  }
}

}  // namespace

LargeVector<SortKey> sorted_words(std::span<const Sighting> words, std::span<const uint32_t> chosen) {
  std::string_view shared = chosen.empty() ? "" : words[chosen[0]].text;
  for (const uint32_t word : chosen) {
    const std::string_view text = words[word].text;
    shared = {shared.begin(), std::mismatch(shared.begin(), shared.end(), text.begin(), text.end()).first};
  }
  LargeVector<SortKey> keys;
  keys.reserve(chosen.size());
  for (const uint32_t word : chosen) {
    const std::string_view rest = words[word].text.substr(shared.size());
    std::array<char, 8> bytes{};
    rest.copy(bytes.data(), bytes.size());
    keys.push_back({__builtin_bswap64(eight_bytes(rest.size() < 8 ? bytes.data() : rest.data())), word, false});
  }
  sort_by_bytes(keys);
  const auto precedes = [&](SortKey a, SortKey b) { return words[a.word].text < words[b.word].text; };
  for (auto first = keys.begin(), last = first; first != keys.end(); first = last) {
    last = std::find_if(first + 1, keys.end(), [&](SortKey key) { return key.bytes != first->bytes; });
    if (!std::is_sorted(first, last, precedes)) std::sort(first, last, precedes);
    for (auto key = first + 1; key != last; ++key) key->repeats = !precedes(key[-1], *key);
  }
  return keys;
}

}  // namespace trainer::csv
