version: "@{ release }"
description: Corrected samples and attitude for a MEMS IMU
license: MIT
dependencies:
  idf: ">=4.1"
