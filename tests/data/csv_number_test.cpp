#include <gtest/gtest.h>

#include <cstdlib>
#include <random>
#include <string>

#include "data/csv/number.h"

namespace trainer::csv {
namespace {

TEST(CsvNumbers, LongOnesAreRoundedAsStrtodRounds) {
  std::mt19937_64 random(1);
  for (int i = 0; i < 50'000; ++i) {
    std::string text = i % 2 == 0 ? "-" : "";
    for (uint64_t count = random() % 11; count > 0; --count) text += static_cast<char>('0' + random() % 10);
    text += '.';
    for (uint64_t count = 8 + random() % 13; count > 0; --count) text += static_cast<char>('0' + random() % 10);
    if (i % 7 == 0) text += "e-3";
    ASSERT_EQ(read_number(text).value_or(Number{}).value, std::strtod(text.c_str(), nullptr)) << text;
    text[1 + random() % (text.size() - 1)] = 'x';
    ASSERT_FALSE(read_number(text)) << text;
  }
}

}  // namespace
}  // namespace trainer::csv
