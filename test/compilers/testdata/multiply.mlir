func.func @simple_mul(%a: tensor<64x64xi16>, %b: tensor<64x64xi16>) -> tensor<64x64xi16> {
  %product = arith.muli %a, %b : tensor<64x64xi16>
  return %product : tensor<64x64xi16>
}
