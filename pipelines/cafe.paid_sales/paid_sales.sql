select sale, day, lower(item) as item, quantity
from sales
where status = 'paid'
