#include "data/csv/text.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstdlib>

#include "core/fail.h"

namespace trainer::csv {
namespace {

std::optional<std::string> mapped(std::string_view text, int steps) {
  if (is_ascii(text)) return std::string(text);
  utf8proc_uint8_t* result = nullptr;
  const auto size = utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(text.data()), std::ssize(text), &result,
                                 static_cast<utf8proc_option_t>(steps | UTF8PROC_STABLE | UTF8PROC_COMPOSE));
  const std::unique_ptr<void, decltype(&std::free)> owner(result, std::free);
  if (size < 0) return std::nullopt;
  return std::string(reinterpret_cast<const char*>(result), size);
}

}  // namespace

bool is_ascii(std::string_view text) {
  return std::all_of(text.begin(), text.end(), [](unsigned char byte) { return byte < 0x80; });
}

std::optional<std::string> composed(std::string_view text) { return mapped(text, 0); }

std::string folded(std::string_view text) {
  std::string key = mapped(text, UTF8PROC_COMPAT | UTF8PROC_CASEFOLD | UTF8PROC_IGNORE).value_or(std::string(text));
  std::erase_if(key, [](unsigned char byte) { return byte <= ' ' || byte == '_'; });
  for (char& letter : key) letter += letter >= 'A' && letter <= 'Z' ? 'a' - 'A' : 0;
  return key;
}

std::string shown(std::string_view text) {
  size_t kept = std::min<size_t>(text.size(), 60);
  while (kept > 56 && kept < text.size() && (text[kept] & 0xC0) == 0x80) --kept;
  const bool is_text = composed(text.substr(0, kept)).has_value();
  std::string out = "'";
  for (const unsigned char byte : text.substr(0, kept)) {
    const bool prints = byte >= ' ' && (byte < 0x7F || (byte > 0x7F && is_text));
    out += prints ? std::string(1, static_cast<char>(byte)) : byte == '\t' ? "\\t" : fmt::format("\\x{:02x}", byte);
  }
  return out + (kept < text.size() ? "...'" : "'");
}

std::string spelled(const CsvOptions& options, std::string_view option, std::string_view value) {
  if (options.spell_option) return options.spell_option(option, value);
  std::string text(value);
  const auto capital = [](std::string_view word) {
    return static_cast<char>(word[0] - 'a' + 'A') + std::string(word.substr(1));
  };
  if (option == "missing" || option == "unseen") text = capital(option) + "::" + capital(value);
  if (option == "separator" || option == "decimal" || option == "thousands") text = shown(value);
  if (option == "encoding" || option == "missing_markers" || option == "text_columns") text = '"' + text + '"';
  if (option == "skip_lines" || option == "missing_markers" || option == "text_columns") text = '{' + text + '}';
  return fmt::format(".{} = {}", option, text);
}

std::string field_of(std::string text) {
  const size_t first = text.find_first_not_of(' ');
  if (first != std::string::npos && text.find_first_of("=+-@\t\r\n") == first) text.insert(0, "'");
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  std::string quoted = "\"";
  for (const char letter : text) quoted.append(letter == '"' ? 2 : 1, letter);
  return quoted + '"';
}

}  // namespace trainer::csv
