"""A data source for PySpark 4.1 or later: `spark.read.format("lance_group")`."""

from pyspark.sql import SparkSession

from ._source import LanceGroupSource

__all__ = ["register"]


def register(spark: SparkSession) -> None:
    """Makes the format `lance_group` known, and lets Spark push filters to Python sources."""
    spark.conf.set("spark.sql.python.filterPushdown.enabled", "true")
    spark.dataSource.register(LanceGroupSource)
