// Nearly every change of bytes breaks a JSON text's syntax, and never reaches the code that gives it meaning.

#include "models/config/json.h"
#include "tests/fuzz/target.h"

namespace trainer::fuzz {
namespace {

struct Place {
  Config* parent;
  size_t index;
  Config& value() const { return parent->items[index]; }
};

void list_places(Config& config, std::vector<Place>& places) {
  for (size_t i = 0; i < config.items.size(); ++i) {
    places.push_back({&config, i});
    list_places(config.items[i], places);
  }
}

}  // namespace

std::string mutate_json(std::string_view text, std::minstd_rand& random) {
  static const Config odd = parse_json(R"([null, true, false, 0, 1, 2, 3, -1, -2, 9, 1000, 65536, 2147483647,
      -2147483648, 4294967296, 4611686018427387904, 9223372036854775807, -9223372036854775808, 0.5, -0.5, 1e300, NaN,
      Infinity, "", [], {}, [[]], [null], [0, 0], [1, 1, 1, 1, 1, 1, 1, 1, 1], [0, 4294967296, 4294967296]])");
  Config root = parse_json(text);
  std::vector<Place> places;
  list_places(root, places);
  if (places.empty()) return "";
  const Place place = places[random() % places.size()];
  const Config other = places[random() % places.size()].value();
  std::vector<Config>& items = place.parent->items;
  std::vector<std::string>& keys = place.parent->keys;
  const auto change = random() % 8;
  if (change == 0) {
    items.erase(items.begin() + place.index);
    if (!keys.empty()) keys.erase(keys.begin() + place.index);
  } else if (change == 1) {
    items.push_back(Config(place.value()));
    if (!keys.empty()) keys.push_back(keys[random() % keys.size()]);
  } else {
    place.value() = change < 4 ? other : odd.items[random() % odd.items.size()];
  }
  return to_string(root);
}

}  // namespace trainer::fuzz
