# The entry for DuckDB's community repository. Add `maintainers` and `repo` when submitting it:
# see docs/development.md.
extension:
  name: lance_group
  description: Pinned groups of Lance datasets, with views aligned in time
  version: 0.1.0
  language: Rust
  build: cargo
  license: Apache-2.0
  requires_toolchains: rust;python3
  excluded_platforms: wasm_mvp;wasm_eh;wasm_threads;windows_amd64;windows_amd64_mingw;windows_amd64_rtools;windows_arm64;linux_amd64_musl;linux_arm64_musl

docs:
  hello_world: |
    COPY (SELECT 10 * i AS timestamp, i AS frame FROM range(3) t(i)) TO 'camera.csv';
    COPY (SELECT 4 * i AS timestamp, i / 10 AS ax FROM range(8) t(i)) TO 'imu.csv';
    CALL lance_group_import('run', 'camera', 'camera.csv');
    CALL lance_group_import('run', 'imu', 'imu.csv');
    FROM lance_group_asof_join('run', left => 'camera', right => 'imu', tolerance => 3);
  extended_description: |
    Lance Group pins several Lance datasets, such as a robot's camera, IMU and lidar, under one
    version number, stores how they line up in time, and serves the aligned rows.
