-- Generates two minutes of a robot's sensors as files in build/demo/.

CREATE MACRO clock(nanoseconds) AS
    make_timestamp_ns(epoch_ns(TIMESTAMP '2025-03-01 09:00:00') + nanoseconds);

-- A camera at 30 Hz, in two sessions of a minute.
COPY (
    SELECT
        'session_' || (i // 1800 + 1) AS session_id,
        clock(i * 1_000_000_000 // 30 + 7_000_000) AS timestamp,
        i AS frame,
        printf('frames/%05d.jpg', i) AS image
    FROM range(3600) AS frames(i)
) TO 'build/demo/camera.parquet';

-- An IMU at 200 Hz, on a clock that wanders a little.
CREATE TABLE imu AS
SELECT
    'session_' || (i // 12000 + 1) AS session_id,
    clock(i * 5_000_000 + i * 37 % 200_000) AS timestamp,
    round(sin(i / 40), 3)::FLOAT AS ax,
    round(9.81 + cos(i / 25) / 5, 3)::FLOAT AS az,
    i BETWEEN 12 AND 24 AS late
FROM range(24000) AS samples(i);

-- A few samples reach the logger late, in a file of their own.
COPY (SELECT * EXCLUDE (late) FROM imu WHERE NOT late) TO 'build/demo/imu.parquet';
COPY (SELECT * EXCLUDE (late) FROM imu WHERE late) TO 'build/demo/imu_late.parquet';
