#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "trainer/csv.h"

namespace trainer::csv {

bool is_ascii(std::string_view text);
/// With accents joined to their letters, so that equal text has equal bytes. Nothing if it is not UTF-8.
std::optional<std::string> composed(std::string_view text);
/// The same for all that differs only in letter case, width, spaces and underscores.
std::string folded(std::string_view text);

/// `text` as a field to write. What a spreadsheet would run as a formula gets an apostrophe, and so stays text.
std::string field_of(std::string text);

/// For a message: in quotes, on one line, and cut short if it is long.
std::string shown(std::string_view text);
/// For a message: how the caller sets that option.
std::string spelled(const CsvOptions& options, std::string_view option, std::string_view value);

}  // namespace trainer::csv
