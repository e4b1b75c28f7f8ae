#pragma once

#include "models/config/model_config.h"

// Turns what older files say into what Keras 3 would say for the same results.

namespace trainer {

/// Unwraps tuples and arrays into lists everywhere, and gives Keras 2's models their present form.
void normalize(Config& config, const FileOrigin& origin);

/// One layer of Keras 2, without those within it.
Config upgrade_layer(const Config& object, const FileOrigin& origin, Problems& problems);

/// Whether it is a Bidirectional from before masked steps gave zeros.
bool repeats_masked_outputs(const Config& object, const FileOrigin& origin);

/// The compile settings of an .h5 file or of Keras 2.
Config upgrade_compile(Config settings, size_t outputs, const FileOrigin& origin);

}  // namespace trainer
