#pragma once

#include <string>
#include <type_traits>

#include "core/kernel.h"
#include "ops/elementwise/formulas.h"

// A map is the launch of one formula or derivative: kOperands tensors of the output's shape, in any layout and type
// -> a contiguous float32 output. It has no attributes.

TRAINER_KERNELS_BEGIN

template <class Formula>
struct ValueMap {
  static constexpr int kOperands = Formula::kOperands;
  static constexpr const char* kFormula = Formula::kName;
  static constexpr const char* kSuffix = "";

  TRAINER_FORMULA apply(const V* operands) {
    if constexpr (kOperands == 1) {
      return Formula::value(operands[0]);
    } else {
      return Formula::value(operands[0], operands[1]);
    }
  }
};

/// The gradient of the formula's operand `Input`. The output's gradient comes first among the operands.
template <class Formula, int Input>
struct GradientMap {
  static constexpr int kOperands = Formula::kOperands + 1;
  static constexpr const char* kFormula = Formula::kName;
  static constexpr const char* kSuffix = Input == 0 ? "_gradient" : "_right_gradient";

  TRAINER_FORMULA apply(const V* operands) {
    if constexpr (kOperands == 2) {
      return Formula::gradient(operands[0], operands[1]);
    } else if constexpr (Input == 0) {
      return Formula::left(operands[0], operands[1], operands[2]);
    } else {
      return Formula::right(operands[0], operands[1], operands[2]);
    }
  }
};

template <class Formula>
concept HasGradient = requires(float x) {
  Formula::gradient(x, x);
}
|| requires(float x) { Formula::left(x, x, x); };

template <class Formula>
struct MapsOf {
  using Value = ValueMap<Formula>;
  using Left = std::conditional_t<HasGradient<Formula>, GradientMap<Formula, 0>, void>;
  using Right = std::conditional_t<HasGradient<Formula> && Formula::kOperands == 2, GradientMap<Formula, 1>, void>;
};

template <class... Formulas>
auto maps_of(formulas::List<Formulas...>) -> formulas::List<MapsOf<Formulas>...>;
using AllMaps = decltype(maps_of(formulas::All()));

TRAINER_KERNELS_END

namespace trainer {

template <class Map>
Operation& map_operation() {
  static Operation& named = operation(std::string(Map::kFormula) + Map::kSuffix);
  return named;
}

/// A constant of this type registers `MapKernel<Map>::run(const Call&)` for every map. It stands outside the code that
/// is compiled per target, because it runs at start on any CPU.
template <Target Where, template <class> class MapKernel>
struct MapRegistration {
  template <template <class...> class List, class... Maps>
  explicit MapRegistration(List<Maps...> /*all*/) {
    ((add<typename Maps::Value>(), add<typename Maps::Left>(), add<typename Maps::Right>()), ...);
  }

  template <class Map>
  static void add() {
    if constexpr (!std::is_void_v<Map>) {
      Kernel& kernel = map_operation<Map>().kernel(Where);
      kernel.run = MapKernel<Map>::run;
      kernel.row_cut = [](const Call& /*call*/) { return RowCut{RowCut::Kind::Elements}; };
    }
  }
};

}  // namespace trainer
