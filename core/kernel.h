#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>

#include "trainer/determinism.h"
#include "trainer/dtype.h"
#include "trainer/shape.h"

namespace trainer {

/// A kernel's sight of a tensor.
struct View {
  void* data = nullptr;  ///< Null for an absent operand, and for all while the workspace is being sized.
  Shape shape;
  Shape strides;
  DType dtype = DType::Float32;
  bool present = false;

  template <class T = float>
  T* as() const {
    return static_cast<T*>(data);
  }
};

/// A bad value that a kernel found. A device cannot throw, so the kernel copies a prototype from its attributes to
/// `Call::fault` and fills in the place and value. The first fault stays until the host raises it, and while it stays
/// kernels that write weights or other lasting state must do nothing. The CPU raises it as soon as the kernel returns.
struct Fault {
  void (*raise)(const Fault&) = nullptr;  ///< A host function that throws. Null while there is no fault.
  const char* subject = "";               ///< From `intern`.
  int64_t limit = 0;
  int64_t row = 0;
  double value = 0;
};

/// All that a kernel gets. It allocates nothing and keeps no state.
struct Call {
  std::span<const View> inputs;
  std::span<const View> outputs;
  const void* attributes = nullptr;
  std::byte* workspace = nullptr;  ///< As many bytes as the kernel asked for, with unspecified content.
  int workers = 1;                 ///< CPU threads that it may use. The result must not depend on this.
  Fault* fault = nullptr;          ///< In the device's memory.
  Determinism determinism = Determinism::Reproducible;  ///< It restricts the methods that the kernel may choose.
};

/// How a launch may be cut into launches on bands of rows, which give the same bits and find no fault: see bands.h.
struct RowCut {
  enum class Kind : uint8_t {
    None,
    Rows,      ///< Along the first axis of each operand.
    Elements,  ///< The same, and as all operands have one shape, their axes may be joined first.
  };

  constexpr bool is_whole(size_t input) const { return (whole_inputs >> input & 1U) != 0; }

  Kind kind = Kind::None;
  uint32_t whole_inputs = 0;  ///< A bit for each that every band gets uncut.
};
inline constexpr RowCut kByElement{RowCut::Kind::Elements};
template <int... WholeInputs>
inline constexpr RowCut kByRow{RowCut::Kind::Rows, ((1U << WholeInputs) | ... | 0U)};

struct Kernel {
  void (*run)(const Call&) = nullptr;
  /// Bytes of workspace, from the attributes, shapes, strides and workers. Null for none.
  int64_t (*workspace)(const Call&) = nullptr;
  /// It meets other replicas, so it is called on the host, with no lock held and outside any graph.
  bool is_collective = false;
  /// From the attributes, shapes and strides. Null if it is never cut.
  RowCut (*row_cut)(const Call&) = nullptr;
};

/// What a kernel was compiled for.
enum class Target : uint8_t { Portable, Avx2, Avx512, Cuda };

/// The kernels that go by one name.
struct Operation {
  const char* name;
  std::array<Kernel, 4> kernels;

  Kernel& kernel(Target target) { return kernels[static_cast<int>(target)]; }
  const Kernel& kernel(Target target) const { return kernels[static_cast<int>(target)]; }
};

/// The operation of that name, made on first use. It lasts as long as the process.
Operation& operation(std::string_view name);

/// A copy of `text` that lasts as long as the process, and so can stand in attributes. Equal texts share one copy.
const char* intern(std::string_view text);

/// A struct with a `kName`, whose fields are an operation's attributes.
template <class T>
concept Attributes = std::is_trivially_copyable_v<T> && requires {
  std::string_view(T::kName);
};

/// A constant of this type registers `void Run(const Op&, const Call&)` and `int64_t Workspace(const Op&, const
/// Call&)`. `Cut` is a RowCut, or a function like those that gives one.
template <Target Where, Attributes Op, auto Run, auto Workspace = nullptr, auto Cut = nullptr>
struct KernelRegistration {
  KernelRegistration() {
    Kernel& kernel = operation(Op::kName).kernel(Where);
    kernel.run = [](const Call& call) { Run(*static_cast<const Op*>(call.attributes), call); };
    if constexpr (!std::is_null_pointer_v<decltype(Workspace)>) {
      kernel.workspace = [](const Call& call) -> int64_t {
        return Workspace(*static_cast<const Op*>(call.attributes), call);
      };
    }
    if constexpr (std::is_class_v<decltype(Cut)>) {
      kernel.row_cut = [](const Call& /*call*/) -> RowCut { return Cut; };
    } else if constexpr (!std::is_null_pointer_v<decltype(Cut)>) {
      kernel.row_cut = [](const Call& call) { return Cut(*static_cast<const Op*>(call.attributes), call); };
    }
  }
};

}  // namespace trainer
