-- What `make demo` runs in the DuckDB shell, from the root of the checkout.
.read examples/demo/recordings.sql
.echo on

-- 1. Import a camera and an IMU. Each becomes a Lance dataset, pinned in one group.
CALL lance_group_import('build/demo/run', 'camera', 'build/demo/camera.parquet');
CALL lance_group_import('build/demo/run', 'imu', 'build/demo/imu.parquet');

-- 2. Say once how they line up: the latest IMU sample at most 5 ms before each frame.
CALL lance_group_add_relationship('build/demo/run', 'camera_imu_time',
    left => 'camera', right => 'imu', by => ['session_id'], tolerance => '5ms');
CALL lance_group_add_view('build/demo/run', 'camera_with_imu', base => 'camera', include => ['imu']);

-- 3. Query the view. Frames 2 and 3 fall into a gap in the IMU log.
SELECT frame, timestamp, imu_timestamp, imu_ax, imu_az
FROM lance_group_view('build/demo/run', 'camera_with_imu') LIMIT 5;

-- 4. The missing samples arrive. Appending them makes group version 5, with the gap filled.
CALL lance_group_import('build/demo/run', 'imu', 'build/demo/imu_late.parquet', mode => 'append');
SELECT frame, timestamp, imu_timestamp, imu_ax, imu_az
FROM lance_group_view('build/demo/run', 'camera_with_imu') LIMIT 5;

-- 5. Group version 4 still gives the rows that it gave before.
SELECT frame, timestamp, imu_timestamp, imu_ax, imu_az
FROM lance_group_view('build/demo/run', 'camera_with_imu', version => 4) LIMIT 5;

-- The group is in build/demo/run, for you to explore with `make shell`.
SELECT name, uri, version FROM lance_group_members('build/demo/run');
