#pragma once

#include <string>

namespace trainer {

/// Prints "warning: `text`" on stderr. Under a launcher all processes run the same program, so only rank 0 does.
void warn(const std::string& text);

/// The same, unless this process has given that warning before.
void warn_once(const std::string& text);

/// For a condition of this process's own, such as its GPU's. Any rank prints it, with its number.
void warn_locally(const std::string& text);

}  // namespace trainer
