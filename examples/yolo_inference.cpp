// Runs the whole YOLOv3 network over images again and again, and checks that each pass gives the same finite bits.

#include <trainer/zoo.h>

#include <chrono>
#include <cstdio>
#include <cstring>

#include "command_line.h"

using namespace trainer;

namespace {

/// The values of all three grids.
std::vector<float> flattened(const Tensors& grids) {
  Tensors pieces;
  for (const Tensor& grid : grids) pieces.push_back(reshape(grid, {kAny}));
  const Tensor values = concat(pieces);
  if (!all(isfinite(values)).item<bool>()) throw NonFiniteError("an output is not finite");
  return values.to_vector();
}

void run(const Tensor& images, const std::string& weights, int64_t passes) {
  if (images.rank() != 4 || images.dim(0) == 0 || images.dim(1) % 32 != 0 || images.dim(2) % 32 != 0) {
    throw ShapeError("the images have the shape " + to_string(images.shape()) +
                     ", but need (rows, height, width, 3) with sides that are multiples of 32");
  }
  const Model model = zoo::yolo_v3();
  if (!weights.empty()) model.load_weights(weights);
  model.distribute(chosen_strategy());
  if (process_rank() == 0) std::printf("YOLOv3 has %ld parameters\n", model.count_params());

  std::vector<std::vector<float>> first_results;
  for (int64_t pass = 1; pass <= passes; ++pass) {
    const auto start = std::chrono::steady_clock::now();
    for (int64_t i = 0; i < images.dim(0); ++i) {
      const Tensor image = slice(images, 0, {i, i + 1});
      const std::vector<float> values =
          flattened(model.predict_outputs(image.dtype() == DType::UInt8 ? image / 255 : image));
      if (pass == 1) first_results.push_back(values);
      if (std::memcmp(values.data(), first_results[i].data(), values.size() * sizeof(float)) != 0) {
        throw Error("image " + std::to_string(i) + " gave other bits than in the first pass");
      }
    }
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    if (process_rank() != 0) continue;
    std::printf("Pass %ld  %.0f ms an image  finite, the same bits  %ld bytes in use\n", pass,
                time.count() / static_cast<double>(images.dim(0)), memory_use().in_use);
  }
}

}  // namespace

int main(int argc, char** argv) {
  std::string images;
  std::string weights;
  int64_t side = 416;
  int64_t passes = 3;
  return run_program(
      argc, argv, "Runs YOLOv3 on images in a loop.",
      {{"--images", "An .npy file, (rows, height, width, 3), of uint8 or from 0 to 1. Without it, two are generated.",
        &images},
       {"--side", "The generated images' height and width", nullptr, &side},
       {"--weights", "A .weights.h5 or .safetensors file. Without it, the weights follow from the seed.", &weights},
       {"--passes", "Passes over the images", nullptr, &passes}},
      [&] {
        run(images.empty() ? random_uniform({2, side, side, 3}) : load_npy(images), weights, passes);
      });
}
