#pragma once

#include <memory>
#include <vector>

#include "core/kernel.h"
#include "core/origin.h"
#include "core/storage.h"

namespace trainer {

/// A flat list of launches that have not run, and the buffers that they use.
struct Recording {
  struct Buffer {
    std::weak_ptr<Storage> storage;
    /// Set for one that came with values, which must last until the launches have run.
    std::shared_ptr<Storage> held;
    int64_t bytes = 0;
    bool made_here = false;
    bool written = false;
    bool is_result = false;
    Origin origin = SubjectScope::origin();
  };
  struct Operand {
    View view;
    int buffer = -1;  ///< -1 if absent.
    int64_t byte_offset = 0;
  };
  struct Launch {
    const Operation* operation;
    std::vector<std::byte> attributes;
    std::vector<Operand> operands;  ///< The inputs, then the outputs.
    size_t inputs;
    Origin origin = SubjectScope::origin();
    std::shared_ptr<const void> details = nullptr;  ///< What the attributes point to.
  };

  Device device;
  std::vector<Buffer> buffers;
  std::vector<Launch> launches;
};

/// `views` gets the operands, without their addresses.
Call call_of(const Recording::Launch& launch, const void* attributes, int workers, std::vector<View>& views);

}  // namespace trainer
