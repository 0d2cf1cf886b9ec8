"""From the course model's posterior to answers that hold on subjects whom it has not seen."""
