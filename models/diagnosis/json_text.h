#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace trainer {

using Json = nlohmann::ordered_json;

/// Names and paths need not be UTF-8, but JSON must be.
inline std::string json_text(const Json& value, int indent = -1) {
  return value.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace trainer
